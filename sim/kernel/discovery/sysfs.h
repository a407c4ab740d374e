// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The part of /sys that describes the device.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "sim/kernel/core/machine.h"

namespace mana::sim::kernel {

// The PCI function sits on a bus of its own, so that no real device is hidden.
inline constexpr std::array<std::string_view, 5> kSysfsRoots{
    "class/infiniband", "class/infiniband_verbs", "class/misc/rdma_cm", "devices/pci7870:00",
    "bus/pci/devices/7870:00:00.0"};

std::vector<SysfsEntry> describe_in_sysfs(const Machine& machine);

}  // namespace mana::sim::kernel
