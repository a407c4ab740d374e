// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/cq/cq_rings.h"

#include <algorithm>

namespace mana {
namespace {

// Locked memory is usually limited to 8 MiB, which the QPs need too. A CQ whose whole ring would
// take more than half of that starts with a modest one, as does one for which memory runs out.
constexpr uint64_t kMostWholeEntries = (4 << 20) / gdma::kCqeBytes;
constexpr uint64_t kModestEntries = (1 << 20) / gdma::kCqeBytes;
// Up to 256 KiB, a CQ with a channel gets room for the worst case; see entries_for().
constexpr uint64_t kMostGenerousEntries = 4096;
// A send queue of depth 1 can have this many CQEs waiting, and no queue has more for its depth.
constexpr uint64_t kMostCqesPerRequest = 3;

uint64_t round_up_to_ring(uint64_t entries) {
  return gdma::ring_bytes(entries * gdma::kCqeBytes) / gdma::kCqeBytes;
}

}  // namespace

std::span<gdma::Cqe> CqRings::Ring::entries() const {
  const std::span<std::byte> bytes = memory.bytes();
  return {reinterpret_cast<gdma::Cqe*>(bytes.data()), bytes.size() / gdma::kCqeBytes};
}

// An overrun destroys the oldest completions, so no single queue is trusted to stay within a CQ
// that is too small for it. Room for the sum of all queues would cost too much.
uint64_t CqRings::Ring::worst_case(uint64_t cq_size, CqLoad more) const {
  const uint64_t trusted = std::max({cq_size, deepest_queue, more.completions});
  return std::min(load.completions + more.completions, trusted) + load.overhead + more.overhead;
}

// An eighth more covers the overhead of the QPs that a CQ of this size usually serves. Each ring
// raises its own events, so a CQ with a channel tries harder to manage with one.
uint64_t CqRings::entries_for(uint64_t cq_size) const {
  const uint64_t usual = cq_size + std::max<uint64_t>(16, cq_size / 8);
  const uint64_t generous = std::min(cq_size * kMostCqesPerRequest, kMostGenerousEntries);
  const uint64_t entries = std::max(usual, channel_ ? generous : 0);
  return entries <= kMostWholeEntries ? round_up_to_ring(entries) : kModestEntries;
}

int CqRings::open(const ibv_cq_init_attr_ex& attr, const manadv_ctx_allocators& allocators,
                  bool ethernet) {
  channel_ = attr.channel;
  vector_ = attr.comp_vector;
  ethernet_ = ethernet;
  // SPDK's target makes a large CQ on every device, and polls it. An Ethernet CQ serves one queue,
  // so it never holds more than the deepest of those.
  const uint32_t ethernet_size = std::min(attr.cqe, Context::of(cq_.context).abilities().max_depth);
  const int error = ethernet ? add_ring(round_up_to_ring(ethernet_size), allocators, attr.cqe)
                             : add_ring_within_limits(entries_for(attr.cqe));
  if (error) return error;
  first_ = newest_.get();
  poll_only_used_rings_and(*first_);
  return 0;
}

// Firmware may hold a ring to the size that the kernel reports, although the kernel does not.
int CqRings::add_ring_within_limits(uint64_t entries, uint64_t needed) {
  const uint64_t reported = std::bit_floor(Context::of(cq_.context).abilities().max_depth);
  entries = std::min(entries, most_ring_entries_);
  int error = add_ring(entries, {}, 0);
  const uint64_t modest = std::max(kModestEntries, needed);
  if (error == ENOMEM && entries > modest) error = add_ring(modest, {}, 0);
  if (error == EPROTO && entries > reported) {
    error = add_ring(reported, {}, 0);
    if (!error) most_ring_entries_ = reported;
  }
  return error;
}

// An application that brings its own memory has chosen `told_entries` as the ring's size.
int CqRings::add_ring(uint64_t entries, const manadv_ctx_allocators& allocators,
                      uint32_t told_entries) {
  ibv_context* context = cq_.context;
  auto ring = make_owned<Ring>(allocators);
  if (!ring) return refuse(context, ENOMEM, "no memory for a ring of the CQ");
  if (const int error = ring->memory.allocate(entries * gdma::kCqeBytes, parent_domain_)) {
    return checked(context, error, "allocate a ring of the CQ");
  }
  const kernel::CqRequest request{cq_,
                                  *context,
                                  channel_,
                                  vector_,
                                  ring->entries().data(),
                                  ring->memory.external() ? told_entries : uint32_t(entries),
                                  !ethernet_};
  if (const int error =
          (first_ ? kernel::add_cq_ring : kernel::create_cq)(request, ring->created)) {
    return checked(context, error, first_ ? "create a further ring of the CQ" : "create the CQ");
  }
  ring->reader.emplace(ring->entries(), ring->created.id, Context::of(context).doorbell());
  ring->older = std::move(newest_);
  newest_ = std::move(ring);
  return 0;
}

// A ring in use is best, since every poll reads all of those. The next best is the smallest.
CqRings::Ring* CqRings::find_room(CqLoad load) const {
  Ring* spare = nullptr;
  for (Ring* ring = newest_.get(); ring; ring = ring->older.get()) {
    const uint64_t entries = ring->entries().size();
    const bool fits = ring->worst_case(cq_.cqe, load) <= entries;
    if (fits && ring->used()) return ring;
    // A queue as deep as the largest ring can do no better than to have one to itself.
    if (!ring->used() && (fits || entries == most_ring_entries_)) spare = ring;
  }
  return spare;
}

int CqRings::join(CqLoad load, Ring*& ring) {
  Ring* found = find_room(load);
  if (!found) {
    // Doubling keeps the rings few.
    const uint64_t needed = round_up_to_ring(load.completions + load.overhead);
    const uint64_t wanted = std::max({2 * newest_->entries().size(), entries_for(cq_.cqe), needed});
    if (const int error = add_ring_within_limits(wanted, needed)) return error;
    found = newest_.get();
  }
  ring = found;
  ring->load.completions += load.completions;
  ring->load.overhead += load.overhead;
  ring->deepest_queue = std::max(ring->deepest_queue, load.completions);
  poll_only_used_rings_and(*ring);
  return 0;
}

void CqRings::leave(Ring& ring, CqLoad load) {
  ring.load.completions -= load.completions;
  ring.load.overhead -= load.overhead;
  if (ring.used()) return;
  ring.deepest_queue = 0;
  Ring* remaining = newest_.get();
  while (remaining != first_ && !remaining->used()) remaining = remaining->older.get();
  poll_only_used_rings_and(*remaining);
}

// At least one ring is always polled, and carries the CQ's arm over to the next.
void CqRings::poll_only_used_rings_and(Ring& wanted) {
  if (!std::exchange(wanted.polled, true)) queue_.add_ring(*wanted.reader);
  for (Ring* ring = newest_.get(); ring; ring = ring->older.get()) {
    if (ring == &wanted || ring->used() || !std::exchange(ring->polled, false)) continue;
    queue_.remove_ring(*ring->reader);
  }
}

bool CqRings::could_overrun_at(uint64_t cq_size) const {
  for (const Ring* ring = newest_.get(); ring; ring = ring->older.get()) {
    if (ring->worst_case(cq_size) > std::max(ring->entries().size(), ring->worst_case(cq_.cqe))) {
      return true;
    }
  }
  return false;
}

// No QP is left, so only the first ring is polled, and a failure leaves the CQ usable.
int CqRings::close() {
  while (newest_.get() != first_) {
    if (const int error = kernel::remove_cq_ring(cq_, newest_->created.handle)) {
      return checked(cq_.context, error, "destroy a further ring of the CQ");
    }
    newest_ = std::move(newest_->older);
  }
  return checked(cq_.context, kernel::remove_cq_ring(cq_, cq_.handle), "destroy the CQ");
}

}  // namespace mana
