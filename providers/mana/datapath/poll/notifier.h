// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The side of a CQ that any thread may use at any time, even inside a poll batch or on a
// single-threaded CQ: arming, and asking for a tracker to be looked at. Its lock is always the last
// one taken.
#pragma once

#include "providers/mana/datapath/base/spin_lock.h"
#include "providers/mana/datapath/poll/cq_ring.h"
#include "providers/mana/datapath/shadow/tracker.h"

namespace mana {

// Why a poll has to do more than read the first ring.
class Attention {
 public:
  enum Reason : uint32_t {
    kBacklog = 1 << 0,
    kAlerts = 1 << 1,
    kFailures = 1 << 2,
    kBroken = 1 << 3,
    kMoreRings = 1 << 4,
  };
  // These raise no event by themselves.
  static constexpr uint32_t kSoftwareWork = kBacklog | kAlerts | kFailures;

  MANA_INLINE uint32_t reasons() const { return reasons_.load(std::memory_order_acquire); }
  void raise(Reason reason) {
    if (!(reasons() & reason)) reasons_.fetch_or(reason);
  }
  void clear(Reason reason) {
    if (reasons() & reason) reasons_.fetch_and(~uint32_t{reason});
  }

 private:
  std::atomic<uint32_t> reasons_{0};
};

class Notifier {
 public:
  Notifier(RingChain& rings, Attention& attention) : rings_(rings), attention_(attention) {}

  // The adapter cannot arm for solicited completions only.
  void arm();

  // Has the next poll serve the tracker, and wakes an application that sleeps on the CQ.
  void alert(Tracker& tracker);

  // For the CQ, under its lock.
  void start_lap(CqRing& ring);
  void add_ring(CqRing& ring);
  void remove_ring(CqRing& ring);
  void forget(Tracker& tracker);
  template <class Take>
  void take_alerts(Take take) {
    const Guard guard(lock_);
    while (Tracker* tracker = alerts_.pop_front()) take(*tracker);
    attention_.clear(Attention::kAlerts);
  }

 private:
  bool waiting() const;

  SpinLock lock_;
  RingChain& rings_;
  Attention& attention_;
  List<Tracker, Alerted> alerts_;
};

}  // namespace mana
