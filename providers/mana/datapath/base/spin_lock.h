// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <atomic>

#include "providers/mana/datapath/base/cpu.h"

namespace mana {

// Does nothing for an object that the application has promised to one thread.
class SpinLock {
 public:
  explicit SpinLock(bool shared = true) : shared_(shared) {}

  bool shared() const { return shared_; }

  MANA_INLINE void lock() {
    if (!shared_ || MANA_LIKELY(!held_.exchange(true, std::memory_order_acquire))) return;
    do {
      while (held_.load(std::memory_order_relaxed)) cpu::relax();
    } while (held_.exchange(true, std::memory_order_acquire));
  }
  MANA_INLINE void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_{false};
  const bool shared_;
};

template <class Lock>
class [[nodiscard]] Guard {
 public:
  explicit Guard(Lock& lock) : lock_(lock) { lock_.lock(); }
  ~Guard() { lock_.unlock(); }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

 private:
  Lock& lock_;
};

}  // namespace mana
