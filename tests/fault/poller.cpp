// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/fault/poller.h"

#include <algorithm>

#include "tests/support/extended.h"

namespace mana::test::fault {

Poller::Poller(const Device& device, const CqShape& shape, uint32_t depth)
    : shape_(shape),
      channel_(shape.sleeps ? make_channel(device) : nullptr),
      cq_(create(device, shape.grows ? 1 : std::max(int(depth), 1))) {}

Cq Poller::create(const Device& device, int depth) const {
  if (!shape_.extended) return {device, depth, channel_.get()};
  return make_extended_cq(device, depth, channel_.get(),
                          shape_.single_threaded ? IBV_CREATE_CQ_ATTR_SINGLE_THREADED : 0);
}

void Poller::make_room(uint32_t depth) {
  promised_ += depth;
  if (shape_.grows) check(ibv_resize_cq(cq_, int(promised_)), "ibv_resize_cq");
}

std::vector<ibv_wc> Poller::poll(uint32_t most, bool prefer_extended) {
  std::vector completions =
      shape_.extended && prefer_extended ? poll_batch(cq_, most) : cq_.poll(most);
  if (completions.size() < most && state_ == State::kArmed) state_ = State::kAsleep;
  return completions;
}

void Poller::arm() {
  if (!channel_) return;
  cq_.arm();
  state_ = State::kArmed;
}

bool Poller::take_events() {
  const bool was_asleep = asleep();
  while (channel_ && try_cq_event(channel_.get())) state_ = State::kAwake;
  return was_asleep && !asleep();
}

}  // namespace mana::test::fault
