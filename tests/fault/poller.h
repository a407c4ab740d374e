// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A CQ and the application's way with it: either polling interface, and sleeping on a channel.
#pragma once

#include <vector>

#include "tests/fault/scenario.h"
#include "tests/support/cq.h"

namespace mana::test::fault {

class Poller {
 public:
  // `depth` is exactly what its QPs will hold.
  Poller(const Device& device, const CqShape& shape, uint32_t depth);

  ibv_cq* get() const { return cq_; }
  // Call before a QP with a queue of this depth is first created.
  void make_room(uint32_t depth);

  // Up to `most`, and fewer only if there are no more. Then an armed poller falls asleep.
  std::vector<ibv_wc> poll(uint32_t most, bool prefer_extended);
  // Does nothing without a channel.
  void arm();
  // Reads the channel, and says whether a sleeper woke.
  bool take_events();
  void stop_waiting() { state_ = State::kAwake; }
  bool asleep() const { return state_ == State::kAsleep; }

 private:
  enum class State : uint8_t { kAwake, kArmed, kAsleep };

  Cq create(const Device& device, int depth) const;

  CqShape shape_;
  Channel channel_;
  Cq cq_;
  uint32_t promised_ = 0;
  State state_ = State::kAwake;
};

}  // namespace mana::test::fault
