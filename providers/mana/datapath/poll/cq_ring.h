// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// One ring of CQEs: reading it, and arming it for an event.
#pragma once

#include <atomic>
#include <span>

#include "gdma/cqe.h"
#include "providers/mana/datapath/base/doorbell_page.h"

namespace mana {

// The CQ's lock guards peek() and advance(), and its notifier's lock the arming.
class CqRing {
 public:
  enum class Slot : uint32_t { kEmpty = 0, kNew = 1 };  // anything else: the ring was overrun

  CqRing(std::span<gdma::Cqe> entries, uint32_t id, DoorbellPage doorbell);

  uint32_t entry_count() const { return uint32_t(end_ - first_); }
  const gdma::Cqe& next() const { return *next_.load(std::memory_order_relaxed); }

  // Needs no lock. Loading the owner before the pointer, against advance()'s order, means that a
  // race can show a CQE that is gone but never hides one.
  MANA_INLINE Slot peek() const {
    const uint32_t stale = stale_owner_.load(std::memory_order_acquire);
    const uint32_t trailer = load_trailer(*next_.load(std::memory_order_acquire));
    return Slot(gdma::cqe_trailer::Owner::get(trailer - stale));
  }

  // Returns true when disarm() is due.
  [[nodiscard]] MANA_INLINE bool advance() {
    const gdma::Cqe* following = &next() + 1;
    if (following != end_) [[likely]] {
      next_.store(following, std::memory_order_release);
    } else {
      next_.store(first_, std::memory_order_release);
      stale_owner_.store(
          stale_owner_.load(std::memory_order_relaxed) + gdma::cqe_trailer::Owner::put(1),
          std::memory_order_release);
    }
    const uint32_t head = head_.load(std::memory_order_relaxed) + 1;
    head_.store(head, std::memory_order_release);
    return int32_t(head - disarm_at_.load(std::memory_order_relaxed)) >= 0;
  }

  uint32_t head() const { return head_.load(std::memory_order_acquire); }

  // Whether the ring is armed and has not fired.
  bool waiting() const;
  void arm();
  void disarm();
  // Makes the adapter raise an event now, by arming an index that it has already passed.
  void fire();

  // Further rings of the same CQ. The chain can be walked without a lock.
  CqRing* next_ring() const { return next_ring_.load(std::memory_order_acquire); }
  void append(CqRing& ring) { before(nullptr).next_ring_.store(&ring, std::memory_order_release); }
  void detach(const CqRing& last) { before(&last).next_ring_.store(nullptr); }

 private:
  static MANA_INLINE uint32_t load_trailer(const gdma::Cqe& cqe) {
    return __atomic_load_n(&cqe.trailer, __ATOMIC_RELAXED);
  }

  uint32_t half_period() const { return entry_count() * gdma::kOwnerLaps / 2; }
  uint32_t rung_index() const { return disarm_at_.load(std::memory_order_relaxed) - half_period(); }
  CqRing& before(const CqRing* ring);
  bool written(uint32_t index) const;
  void ring(uint32_t index, bool arm);

  std::atomic<const gdma::Cqe*> next_;
  const gdma::Cqe* end_;
  std::atomic<uint32_t> stale_owner_{0};  // of the previous lap, in the trailer's position
  std::atomic<uint32_t> head_;
  std::atomic<uint32_t> disarm_at_;  // half a period after the last index rung
  uint32_t id_;
  const gdma::Cqe* first_;
  DoorbellPage doorbell_;
  std::atomic<CqRing*> next_ring_{nullptr};
};

}  // namespace mana
