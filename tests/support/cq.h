// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstddef>
#include <vector>

#include "tests/support/device.h"

namespace mana::test {

class Cq {
 public:
  Cq(const Device& device, int depth, ibv_comp_channel* channel = nullptr,
     void* cq_context = nullptr);
  // Adopts a CQ that was made another way.
  Cq(const Device& device, ibv_cq* cq);

  ibv_cq* get() const { return cq_.get(); }
  operator ibv_cq*() const { return get(); }
  void destroy() { cq_.reset(); }

  // One call of ibv_poll_cq. Throws if that fails.
  std::vector<ibv_wc> poll(size_t most = 64) const;
  // Polls until exactly that many have come. Throws if they never do.
  std::vector<ibv_wc> wait(size_t count) const;
  ibv_wc wait() const { return wait(1).front(); }

  void arm(bool solicited_only = false) const;

 private:
  const Device* device_;
  CqHandle cq_;
};

// The CQ that the channel's next event names, already acknowledged; null if none is waiting.
ibv_cq* try_cq_event(ibv_comp_channel* channel);
ibv_cq* wait_cq_event(const Device& device, ibv_comp_channel* channel);

}  // namespace mana::test
