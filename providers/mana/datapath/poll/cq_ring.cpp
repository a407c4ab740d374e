// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/poll/cq_ring.h"

#include <bit>

namespace mana {

// The adapter counts from one lap, modulo eight laps. Starting a whole period lower crosses the
// 32-bit wrap early, where every test meets it.
CqRing::CqRing(std::span<gdma::Cqe> entries, uint32_t id, DoorbellPage doorbell)
    : next_(entries.data()),
      end_(entries.data() + entries.size()),
      head_(uint32_t(entries.size()) * (1 - gdma::kOwnerLaps)),
      id_(id),
      first_(entries.data()),
      doorbell_(doorbell) {
  disarm_at_.store(head() - 1 + half_period(), std::memory_order_relaxed);
}

bool CqRing::written(uint32_t index) const {
  const uint32_t lap = (index >> std::countr_zero(entry_count())) & (gdma::kOwnerLaps - 1);
  return gdma::cqe_trailer::Owner::get(load_trailer(first_[index & (entry_count() - 1)])) == lap;
}

bool CqRing::waiting() const {
  return int32_t(rung_index() - head()) >= 0 && !written(rung_index());
}

// The index is never ahead of the adapter's and never repeats; what it would do then is unknown.
void CqRing::arm() {
  const uint32_t first_unread = head();
  if (int32_t(rung_index() - first_unread) < 0) {
    ring(first_unread, true);
  } else if (written(rung_index())) {
    ring(rung_index() + 1, true);
  }
}

// Indices wrap, so without this an arm could repeat the one a whole period earlier.
void CqRing::disarm() {
  if (int32_t(head() - rung_index()) >= int32_t(half_period())) {
    ring(head() - 1, false);
  }
}

void CqRing::fire() {
  const uint32_t last_read = head() - 1;
  ring(last_read == rung_index() ? last_read - 1 : last_read, true);
}

void CqRing::ring(uint32_t index, bool arm) {
  disarm_at_.store(index + half_period(), std::memory_order_relaxed);
  const uint32_t period_mask = entry_count() * gdma::kOwnerLaps - 1;
  doorbell_.ring(gdma::doorbell::kCompletionQueue,
                 gdma::doorbell::completion_queue(id_, index & period_mask, arm));
}

CqRing& CqRing::before(const CqRing* ring) {
  CqRing* previous = this;
  while (previous->next_ring() != ring) previous = previous->next_ring();
  return *previous;
}

}  // namespace mana
