// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <string>
#include <vector>

#include "sim/protocol/control.h"
#include "tools/mana-sim/watch.h"

namespace mana::sim::host {

inline constexpr size_t kMaxGuests = 64;

struct DeviceOptions {
  std::vector<std::string> sockets;  // one for each guest
  uint32_t clock_divisor = 1;
};

// Serves a PCI function on each socket until every guest has come and gone, or a signal ends it.
// Of the fabric's options it takes the wire's faults. Returns the exit status.
int serve_device(const DeviceOptions& options, const FabricOptions& fabric,
                 const WatchOptions& watch);

}  // namespace mana::sim::host
