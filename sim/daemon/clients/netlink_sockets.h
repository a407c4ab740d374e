// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <deque>
#include <optional>
#include <unordered_map>

#include "sim/daemon/host/event_loop.h"
#include "sim/kernel/kernel.h"

namespace mana::sim::host {

// The kernel's end of the sockets that programs take for NETLINK_RDMA.
class NetlinkSockets {
 public:
  NetlinkSockets(EventLoop& loop, const Kernel& kernel) : loop_(loop), kernel_(kernel) {}

  // Returns the program's end.
  Descriptor add();

 private:
  struct Socket {
    Descriptor descriptor;
    std::optional<EventLoop::Watch> watch;
    std::deque<std::vector<std::byte>> unsent;  // the rest of a long answer
  };

  void serve(uint32_t port_id);

  EventLoop& loop_;
  const Kernel& kernel_;
  std::unordered_map<uint32_t, Socket> sockets_;  // by port id
};

}  // namespace mana::sim::host
