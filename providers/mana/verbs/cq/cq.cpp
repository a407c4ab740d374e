// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/cq/cq.h"

#include <algorithm>
#include <cinttypes>

namespace mana {
namespace {

// Enough headroom for the overhead of the QPs that a CQ of this size usually serves.
uint64_t rnic_ring_bytes(uint64_t cq_size) {
  return gdma::ring_bytes((cq_size + std::max<uint64_t>(16, cq_size / 8)) * gdma::kCqeBytes);
}

}  // namespace

std::span<gdma::Cqe> Cq::Ring::entries() const {
  const std::span<std::byte> bytes = memory.bytes();
  return {reinterpret_cast<gdma::Cqe*>(bytes.data()), bytes.size() / gdma::kCqeBytes};
}

bool Cq::Ring::holds(CqLoad more, uint64_t cq_size) const {
  return std::min(load.completions + more.completions, cq_size) + load.overhead + more.overhead <=
         entries().size();
}

Cq::Cq(ibv_context* owner, ibv_pd* parent_domain)
    : ibv_cq_ex{.context = owner},
      parent_domain_(static_cast<Pd*>(parent_domain)),
      first_(Context::of(owner).allocators()) {}

int Cq::check_size(int64_t entries) {
  const kernel::Abilities& abilities = Context::of(context).abilities();
  const uint32_t most =
      first_.memory.external() ? abilities.max_depth : kernel::Abilities::kMaxCqEntries;
  if (entries >= 1 && entries <= most) return 0;
  return refuse(context, EINVAL, "this CQ can have 1 to %u entries, not %" PRId64, most, entries);
}

int Cq::open(const ibv_cq_init_attr_ex& attr, bool shared) {
  const Context& device = Context::of(context);
  ethernet_ = first_.memory.external() || !device.abilities().rdma;
  if (const int error = check_size(attr.cqe)) return error;
  if (attr.comp_vector >= uint32_t(context->num_comp_vectors)) {
    return refuse(context, EINVAL, "there are %d completion vectors", context->num_comp_vectors);
  }
  vector_ = attr.comp_vector;

  // SPDK's target makes a large CQ on every device, and polls it. An Ethernet CQ serves one queue,
  // so it never holds more than the deepest of those.
  const uint32_t ethernet_entries = std::min(attr.cqe, device.abilities().max_depth);
  if (const int error =
          first_.memory.allocate(ethernet_ ? gdma::ring_bytes(ethernet_entries * gdma::kCqeBytes)
                                           : rnic_ring_bytes(attr.cqe),
                                 parent_domain_.get())) {
    return checked(context, error, "allocate the CQ's ring");
  }
  // An application that brings its own memory has chosen the ring's size itself.
  const auto entries = uint32_t(first_.memory.external() ? attr.cqe : first_.entries().size());
  if (const int error = kernel::create_cq(
          {*verbs(), *context, attr.channel, vector_, first_.entries().data(), entries, !ethernet_},
          first_.created)) {
    return checked(context, error, "create the CQ");
  }
  cqe = int(attr.cqe);
  // A kernel from before RDMA ignores what kind we ask for.
  ethernet_ = first_.created.id == uapi::CqResponse::kNoId;
  batch_lock_.emplace(shared);
  queue_.emplace(first_.entries(), first_.created.id, device.doorbell(), shared);
  if (read_by_application()) queue_->fail_polls(EOPNOTSUPP);
  return 0;
}

void Cq::set_ethernet_id(uint32_t id) {
  first_.created.id = id;
  queue_->fail_polls(EOPNOTSUPP);
}

template <class Test>
Cq::Ring* Cq::find_ring(Test test) {
  if (test(first_)) return &first_;
  FurtherRing* ring = newest_.get();
  while (ring && !test(*ring)) ring = ring->older.get();
  return ring;
}

int Cq::find_room(CqLoad load, Ring*& ring) {
  ring = find_ring([&](const Ring& candidate) { return candidate.holds(load, cqe); });
  if (ring) return 0;
  if (const int error = add_ring()) return error;
  ring = newest_.get();
  return 0;
}

// Doubling keeps the rings few, since every poll reads them all.
int Cq::add_ring() {
  const Ring& largest = newest_ ? *newest_ : first_;
  auto ring = make_owned<FurtherRing>();
  if (!ring) return refuse(context, ENOMEM, "no memory for a further ring of the CQ");
  if (const int error = ring->memory.allocate(
          std::max<uint64_t>(2 * largest.memory.bytes().size(), rnic_ring_bytes(cqe)),
          parent_domain_.get())) {
    return checked(context, error, "allocate a further ring of the CQ");
  }
  const std::span<gdma::Cqe> entries = ring->entries();
  if (const int error = kernel::add_cq_ring(
          {*verbs(), *context, channel, vector_, entries.data(), uint32_t(entries.size()), true},
          ring->created)) {
    return checked(context, error, "create a further ring of the CQ");
  }
  queue_->add_ring(
      ring->reader.emplace(entries, ring->created.id, Context::of(context).doorbell()));
  ring->older = std::move(newest_);
  newest_ = std::move(ring);
  return 0;
}

int Cq::size() {
  const Guard guard(control_mutex_);
  return cqe;
}

int Cq::resize(int entries) {
  if (ethernet_) return refuse(context, EOPNOTSUPP, "an Ethernet CQ cannot be resized");
  if (const int error = check_size(entries)) return error;
  if (entries < size() && queue_->holds_more_than(entries)) {
    return refuse(context, EINVAL, "the CQ holds more than %d completions", entries);
  }
  const Guard guard(control_mutex_);
  if (find_ring([&](const Ring& ring) { return !ring.holds({}, entries); })) {
    return refuse(context, EBUSY, "the CQ's QPs could overrun their ring, which cannot be moved");
  }
  cqe = entries;
  return 0;
}

int Cq::close() {
  if (in_use()) return refuse(context, EBUSY, "the CQ still serves a queue");
  while (newest_) {
    if (const int error = kernel::remove_cq_ring(*verbs(), newest_->created.handle)) {
      return checked(context, error, "destroy a further ring of the CQ");
    }
    queue_->remove_ring(*newest_->reader);
    newest_ = std::move(newest_->older);
  }
  return checked(context, ibv_cmd_destroy_cq(verbs()), "destroy the CQ");
}

manadv_cq Cq::describe() const {
  const std::span<gdma::Cqe> entries = first_.entries();
  return {.buf = entries.data(),
          .count = uint32_t(first_.memory.external() ? cqe : entries.size()),
          .cq_id = first_.created.id};
}

int Cq::Place::reserve(Tracker::Side side, CqLoad load) {
  if (!queue().reserve_route(side)) return refuse(cq_->context, ENOMEM, "no memory to route CQEs");
  const Guard guard(cq_->control_mutex_);
  if (const int error = cq_->find_room(load, ring_)) return error;
  load_ = load;
  ring_->load.completions += load.completions;
  ring_->load.overhead += load.overhead;
  return 0;
}

Cq::Place::~Place() {
  if (!ring_) return;
  const Guard guard(cq_->control_mutex_);
  ring_->load.completions -= load_.completions;
  ring_->load.overhead -= load_.overhead;
}

}  // namespace mana
