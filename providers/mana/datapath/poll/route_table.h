// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Finds the tracker that a CQE belongs to. Each CQ has its own table under its own lock, so a CQE
// can never reach another CQ's QP, or one that is being freed.
#pragma once

#include "providers/mana/datapath/base/heap.h"
#include "providers/mana/datapath/shadow/tracker.h"

namespace mana {

// A chained hash table for one side of the CQ's QPs, with a chain for RQ ids and one for SQ ids.
class RouteTable {
 public:
  using Bucket = std::array<Tracker*, 2>;  // by QueueName::is_sq()

  RouteTable() = default;
  RouteTable(const RouteTable&) = delete;

  // Only a tracker that takes_directly() the CQEs of this RQ.
  MANA_INLINE Tracker* find_direct(QueueName name) const { return find_direct(name, name); }
  MANA_INLINE Tracker* find_direct(QueueName name, QueueName taken_as) const {
    Tracker* tracker = bucket_of(name)[0];
    while (MANA_UNLIKELY(tracker && !tracker->takes_directly(taken_as))) {
      tracker = tracker->next_route_[0];
    }
    return tracker;
  }
  // By any of the QP's ids in the same space.
  MANA_INLINE Tracker* find(QueueName name) const {
    return name.is_sq() ? find_in_chain(name, true) : find_in_chain(name, false);
  }

  // How many buckets the table wants before it takes another tracker; 0 if it has enough.
  uint32_t buckets_wanted() const { return count_ < bucket_count() / 2 ? 0 : bucket_count() * 2; }
  // Takes the buckets and leaves the old ones in their place, to be freed outside the lock.
  void grow(OwnedArray<Bucket>& buckets, uint32_t count);

  void insert(Tracker& tracker);
  void remove(Tracker& tracker);

 private:
  static constexpr uint32_t kInitialBits = 2;

  uint32_t bucket_count() const { return 1u << (32 - shift_); }

  // Fibonacci hashing spreads consecutive and strided ids alike.
  MANA_INLINE Bucket& bucket_of(QueueName name) const {
    return buckets_[((name.bits & ~gdma::kQueueRoleMask) * (0x9e37'79b9u >> 2)) >> shift_];
  }

  // The MMQ's id differs from the SQ's only in its role bits, so it shares the SQ's chain.
  static QueueName chained_name(const Tracker& tracker, bool is_sq) {
    return is_sq ? tracker.queues().sq : tracker.queues().rq;
  }
  MANA_INLINE Tracker* find_in_chain(QueueName name, bool is_sq) const {
    Tracker* tracker = bucket_of(name)[is_sq];
    while (MANA_UNLIKELY(tracker && !name.same_qp(chained_name(*tracker, is_sq)))) {
      tracker = tracker->next_route_[is_sq];
    }
    return tracker;
  }

  void link(Tracker& tracker, QueueName name);
  void unlink(Tracker& tracker);

  std::array<Bucket, 1u << kInitialBits> initial_{};
  Bucket* buckets_ = initial_.data();
  uint32_t shift_ = 32 - kInitialBits;
  uint32_t count_ = 0;
  OwnedArray<Bucket> grown_;
};

}  // namespace mana
