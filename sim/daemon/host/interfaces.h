// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "sim/daemon/host/event_loop.h"
#include "sim/kernel/kernel.h"

namespace mana::sim::host {

// Keeps the kernel model informed of the addresses in the daemon's network namespace.
class InterfaceMonitor {
 public:
  InterfaceMonitor(EventLoop& loop, Kernel& kernel);

 private:
  void update();

  Kernel& kernel_;
  Descriptor socket_;
  EventLoop::Watch watch_;
};

}  // namespace mana::sim::host
