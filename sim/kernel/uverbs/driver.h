// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What mana_ib keeps for the whole adapter, across contexts.
#pragma once

#include <map>
#include <unordered_map>

#include "sim/adapter/adapter.h"
#include "sim/kernel/core/machine.h"
#include "sim/kernel/uverbs/objects.h"

namespace mana::sim::kernel {

inline constexpr uint64_t kPageBytes = 4096;
inline constexpr uint64_t kPageSizes = 0x3f'f000;  // 4 KiB to 2 MiB

// Firmware's reasons are many, and mana_ib reports them all alike.
template <class T>
T granted(const Reply<T>& reply) {
  if (!reply) refuse(EPROTO, "firmware refused: {}", reply.reason());
  return *reply;
}

struct Driver {
  // Called as each command starts. Refuses it if the device is gone or a test asked for that.
  void admit_command() {
    if (++commands == failing_command) refuse(injected_error, "injected failure");
    if (machine.removed) refuse(EIO, "the device was removed");
  }

  Machine& machine;
  std::unordered_map<uint32_t, Cq*> cqs;  // by id, for interrupts
  std::unordered_map<uint32_t, Qp*> qps;
  std::unordered_map<ProcessId, uint64_t> pinned_bytes;  // no entry is 0
  std::map<uint32_t, std::weak_ptr<PortClaim>> port_claims;

  uint32_t last_serial = 0;
  uint64_t commands = 0;
  uint64_t failing_command = 0;
  int injected_error = 0;
};

}  // namespace mana::sim::kernel
