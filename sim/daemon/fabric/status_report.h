// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "sim/daemon/fabric/fabric.h"

namespace mana::sim::host {

// What `mana-sim status` prints.
std::string status_report(Fabric& fabric, std::span<const int> pids, uint64_t violations,
                          StatusFormat format);

}  // namespace mana::sim::host
