// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A port's hardware counters, which sysfs and netlink both show.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "sim/kernel/core/machine.h"

namespace mana::sim::kernel {

// Empty for the Ethernet device, and for a kernel without counters.
std::vector<std::pair<std::string, uint64_t>> port_counters(const Machine& machine,
                                                            const Device& device, const Port& port);

}  // namespace mana::sim::kernel
