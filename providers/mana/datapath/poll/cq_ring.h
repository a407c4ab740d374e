// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// One ring of CQEs: reading it, and arming it for an event.
#pragma once

#include <atomic>
#include <span>

#include "gdma/cqe.h"
#include "providers/mana/datapath/base/doorbell_page.h"

namespace mana {

// The CQ's lock guards reading, and its notifier's lock the arming. start_lap() needs both.
class CqRing {
 public:
  enum class Slot : uint32_t { kEmpty = 0, kNew = 1 };  // anything else: the ring was overrun

  CqRing(std::span<gdma::Cqe> entries, uint32_t id, DoorbellPage doorbell);

  uint32_t entry_count() const { return uint32_t(last_ - first_) + 1; }

  // Needs no lock. Loading the owner before the pointer, against start_lap()'s order, means that a
  // race can show a CQE that is gone but never hides one.
  MANA_INLINE Slot peek(const gdma::Cqe*& cqe) const {
    const uint32_t stale = stale_owner_.load(std::memory_order_acquire);
    cqe = next_.load(std::memory_order_acquire);
    return Slot(gdma::cqe_trailer::Owner::get(load_trailer(*cqe) - stale));
  }
  MANA_INLINE bool empty() const {
    const gdma::Cqe* cqe;
    return peek(cqe) == Slot::kEmpty;
  }

  // Moving past the last CQE takes start_lap(), and past any other advance().
  MANA_INLINE bool is_last(const gdma::Cqe& cqe) const { return &cqe == last_; }
  MANA_INLINE void advance(const gdma::Cqe& cqe) {
    next_.store(&cqe + 1, std::memory_order_release);
  }
  void start_lap();

  // Moves `cqe` on, and tells whether the next CQE has this trailer and is not the last.
  MANA_INLINE bool is_followed_by(const gdma::Cqe*& cqe, uint32_t trailer) const {
    const bool same = !is_last(*++cqe) && load_trailer(*cqe) == trailer;
    cpu::order_reads_from_device();
    return same;
  }

  // Whether the ring is armed and has not fired.
  bool waiting() const;
  void arm();
  // Makes the adapter raise an event now, by arming an index that it has already passed.
  void fire();
  void disarm() { ring(head() - 1, false); }

  CqRing* next_ring() const { return next_ring_.load(std::memory_order_acquire); }

 private:
  friend class RingChain;

  static MANA_INLINE uint32_t load_trailer(const gdma::Cqe& cqe) {
    return __atomic_load_n(&cqe.trailer, __ATOMIC_RELAXED);
  }

  const gdma::Cqe& next() const { return *next_.load(std::memory_order_acquire); }
  uint32_t head() const { return lap_start_ + uint32_t(&next() - first_); }
  bool written(uint32_t index) const;
  void ring(uint32_t index, bool arm);

  std::atomic<const gdma::Cqe*> next_;
  const gdma::Cqe* last_;
  std::atomic<uint32_t> stale_owner_{0};  // of the previous lap, in the trailer's position
  uint32_t lap_start_;
  uint32_t rung_index_;
  uint32_t id_;
  const gdma::Cqe* first_;
  DoorbellPage doorbell_;
  std::atomic<CqRing*> next_ring_{nullptr};
};

// The rings that a CQ polls. Changing the chain takes both locks, and walking it takes none: rings
// outlive the chain, join it only at its start, and keep their link when they leave, so a walker
// can meet a ring twice but misses none.
class RingChain {
 public:
  MANA_INLINE CqRing* first() const { return first_.load(std::memory_order_acquire); }
  void add(CqRing& ring);
  void remove(const CqRing& ring);

 private:
  std::atomic<CqRing*> first_{nullptr};
};

}  // namespace mana
