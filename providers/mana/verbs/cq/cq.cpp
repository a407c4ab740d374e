// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/cq/cq.h"

#include <cinttypes>

namespace mana {
namespace {

int check_size(ibv_context* context, int64_t entries, uint32_t most) {
  if (entries >= 1 && entries <= most) return 0;
  return refuse(context, EINVAL, "this CQ can have 1 to %u entries, not %" PRId64, most, entries);
}

}  // namespace

Cq::Cq(ibv_context* owner, ibv_pd* parent_domain, bool shared)
    : ibv_cq_ex{.context = owner},
      batch_lock_(shared),
      queue_(shared),
      parent_domain_(static_cast<Pd*>(parent_domain)),
      rings_(*verbs(), queue_, parent_domain_.get()) {}

int Cq::open(const ibv_cq_init_attr_ex& attr) {
  Context& device = Context::of(context);
  const manadv_ctx_allocators allocators = device.allocators();
  const bool own_memory = allocators.alloc && allocators.free;
  if (const int error = check_size(
          context, attr.cqe,
          own_memory ? device.abilities().max_depth : kernel::Abilities::kMaxCqEntries)) {
    return error;
  }
  if (attr.comp_vector >= uint32_t(context->num_comp_vectors)) {
    return refuse(context, EINVAL, "there are %d completion vectors", context->num_comp_vectors);
  }
  // Whatever raises events needs a CQ, so this is a forked child's first object of that kind.
  if (const int error = device.events().part_from_parent()) {
    return checked(context, error, "give this process events of its own");
  }
  if (const int error = rings_.open(attr, allocators, own_memory || !device.abilities().rdma)) {
    return error;
  }
  cqe = int(attr.cqe);
  // A kernel from before RDMA ignores what kind we ask for.
  ethernet_ = rings_.first().created.id == uapi::CqResponse::kNoId;
  if (read_by_application()) queue_.fail_polls(EOPNOTSUPP);
  return 0;
}

bool Cq::read_by_application() const {
  const CqRings::Ring& ring = rings_.first();
  return ethernet_ && (ring.memory.external() || ring.created.id != uapi::CqResponse::kNoId);
}

void Cq::set_ethernet_id(uint32_t id) {
  rings_.first().created.id = id;
  queue_.fail_polls(EOPNOTSUPP);
}

int Cq::size() {
  const Guard guard(control_mutex_);
  return cqe;
}

int Cq::resize(int entries) {
  if (ethernet_) return refuse(context, EOPNOTSUPP, "an Ethernet CQ cannot be resized");
  if (const int error = check_size(context, entries, kernel::Abilities::kMaxCqEntries))
    return error;
  if (entries < size() && queue_.holds_more_than(entries)) {
    return refuse(context, EINVAL, "the CQ holds more than %d completions", entries);
  }
  const Guard guard(control_mutex_);
  if (rings_.could_overrun_at(entries)) {
    return refuse(context, EBUSY, "the CQ's QPs could overrun their ring, which cannot be moved");
  }
  cqe = entries;
  return 0;
}

int Cq::close() {
  if (in_use()) return refuse(context, EBUSY, "the CQ still serves a queue");
  if (const int error = rings_.close()) return error;
  Context::of(context).events().retire(*verbs());
  return 0;
}

manadv_cq Cq::describe() const {
  const CqRings::Ring& ring = rings_.first();
  return {.buf = ring.entries().data(),
          .count = uint32_t(ring.memory.external() ? cqe : ring.entries().size()),
          .cq_id = ring.created.id};
}

int Cq::Membership::join(Tracker::Side side, CqLoad load) {
  if (!queue().reserve_route(side)) return refuse(cq_->context, ENOMEM, "no memory to route CQEs");
  const Guard guard(cq_->control_mutex_);
  load_ = load;
  return cq_->rings_.join(load, ring_);
}

Cq::Membership::~Membership() {
  if (!ring_) return;
  const Guard guard(cq_->control_mutex_);
  cq_->rings_.leave(*ring_, load_);
}

}  // namespace mana
