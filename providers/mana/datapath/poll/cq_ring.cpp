// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/poll/cq_ring.h"

#include <bit>

namespace mana {

// The adapter counts from one lap, modulo eight laps. Starting a whole period lower crosses the
// 32-bit wrap early, where every test meets it.
CqRing::CqRing(std::span<gdma::Cqe> entries, uint32_t id, DoorbellPage doorbell)
    : next_(entries.data()),
      last_(&entries.back()),
      lap_start_(uint32_t(entries.size()) * (1 - gdma::kOwnerLaps)),
      rung_index_(lap_start_ - 1),
      id_(id),
      first_(entries.data()),
      doorbell_(doorbell) {}

void CqRing::start_lap() {
  next_.store(first_, std::memory_order_release);
  stale_owner_.store(
      stale_owner_.load(std::memory_order_relaxed) + gdma::cqe_trailer::Owner::put(1),
      std::memory_order_release);
  lap_start_ += entry_count();
  // Indices wrap, so without this an arm could repeat the one a whole period earlier.
  if (int32_t(lap_start_ - rung_index_) >= int32_t(entry_count() * gdma::kOwnerLaps / 2)) disarm();
}

bool CqRing::written(uint32_t index) const {
  const uint32_t lap = (index >> std::countr_zero(entry_count())) & (gdma::kOwnerLaps - 1);
  return gdma::cqe_trailer::Owner::get(load_trailer(first_[index & (entry_count() - 1)])) == lap;
}

bool CqRing::waiting() const {
  return int32_t(rung_index_ - head()) >= 0 && !written(rung_index_);
}

// The index is never ahead of the adapter's and never repeats; what it would do then is unknown.
void CqRing::arm() {
  const uint32_t first_unread = head();
  if (int32_t(rung_index_ - first_unread) < 0) {
    ring(first_unread, true);
  } else if (written(rung_index_)) {
    ring(rung_index_ + 1, true);
  }
}

void CqRing::fire() {
  const uint32_t last_read = head() - 1;
  ring(last_read == rung_index_ ? last_read - 1 : last_read, true);
}

void CqRing::ring(uint32_t index, bool arm) {
  rung_index_ = index;
  const uint32_t period_mask = entry_count() * gdma::kOwnerLaps - 1;
  doorbell_.ring(gdma::doorbell::kCompletionQueue,
                 gdma::doorbell::completion_queue(id_, index & period_mask, arm));
}

void RingChain::add(CqRing& ring) {
  ring.next_ring_.store(first(), std::memory_order_release);
  first_.store(&ring, std::memory_order_release);
}

void RingChain::remove(const CqRing& ring) {
  std::atomic<CqRing*>* link = &first_;
  while (link->load() != &ring) link = &link->load()->next_ring_;
  link->store(ring.next_ring());
}

}  // namespace mana
