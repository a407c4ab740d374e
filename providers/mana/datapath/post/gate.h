// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <atomic>
#include <cstdint>

#include "providers/mana/datapath/base/cpu.h"

namespace mana {

// Whether a queue takes requests, and whether the adapter will run them.
class Gate {
 public:
  enum State : uint8_t { kClosed, kOpen, kFailed };

  bool closed() const { return state_.load(std::memory_order_acquire) == kClosed; }
  bool failed() const { return state_.load(std::memory_order_acquire) == kFailed; }
  void set(State state) { state_.store(state, std::memory_order_release); }

  // Shows new records to the poller. Returns false if the queue has failed, so that they must be
  // flushed. No fence separates the store from the load: the thread that fails a queue pays for one
  // in every thread instead (QueuePair::fail), and then either it sees these records or we see it.
  [[nodiscard]] MANA_INLINE bool publish(std::atomic<uint32_t>& posted, uint32_t index) const {
    posted.store(index, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return state_.load(std::memory_order_acquire) != kFailed;
  }

 private:
  std::atomic<State> state_{kClosed};
};

}  // namespace mana
