// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <chrono>
#include <optional>

namespace mana::sim {

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::nanoseconds;  // since any fixed moment

// Of two deadlines, either of which may be absent.
constexpr std::optional<Time> earlier(std::optional<Time> one, std::optional<Time> other) {
  return !one || (other && *other < *one) ? other : one;
}

class Clock {
 public:
  virtual ~Clock() = default;
  virtual Time now() const = 0;  // never goes backwards
};

// Stands still until it is told to move.
class VirtualClock final : public Clock {
 public:
  Time now() const override { return now_; }
  void advance(Duration by) { now_ += by; }
  void advance_to(Time time) { now_ = time > now_ ? time : now_; }

 private:
  Time now_{};
};

}  // namespace mana::sim
