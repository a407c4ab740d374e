// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Many Azure VMs show the device with an active port, but have no Guest RDMA: their firmware
// refuses to connect any QP. UCX and libfabric choose a device by its port's state, and would abort
// or retry for ever. They pass it by if the port is not active.
#pragma once

#include <infiniband/verbs.h>

#include <optional>

#include "providers/mana/kernel/threads.h"

namespace mana {

class GuestRdma {
 public:
  // Turns an active port of such a VM into one that has a link but is not ready for traffic.
  void correct(ibv_context* context, uint8_t port, ibv_port_attr& attr);

 private:
  kernel::Mutex mutex_;          // taken before any other, since the trial calls verbs
  std::optional<bool> missing_;  // empty until a trial has given an answer
};

}  // namespace mana
