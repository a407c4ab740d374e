// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "sim/adapter/clock.h"

namespace mana::sim {

class Timer;

// Running timers, earliest first; those of one moment in the order they were started.
using TimerQueue = std::multimap<Time, Timer*>;

class Timer {
 public:
  Timer(TimerQueue& queue, std::function<void()> on_expiry)
      : queue_(queue), on_expiry_(std::move(on_expiry)) {}
  Timer(const Timer&) = delete;
  ~Timer() { stop(); }

  bool running() const { return entry_.has_value(); }

  void start(Time deadline) {
    stop();
    if (spare_.empty()) {
      entry_ = queue_.emplace(deadline, this);
    } else {
      spare_.key() = deadline;
      entry_ = queue_.insert(std::move(spare_));
    }
  }

  void stop() {
    if (entry_) spare_ = queue_.extract(*entry_);
    entry_.reset();
  }

  void expire() {
    stop();
    on_expiry_();
  }

 private:
  TimerQueue& queue_;
  std::function<void()> on_expiry_;
  std::optional<TimerQueue::iterator> entry_;
  TimerQueue::node_type spare_;  // so that restarting allocates nothing
};

}  // namespace mana::sim
