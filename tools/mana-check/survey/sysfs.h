// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What the kernel says of MANA adapters, whether or not libibverbs can use them.
#pragma once

#include <string>
#include <vector>

#include "tools/mana-check/base/report.h"

namespace mana::check {

// Found by PCI vendor, since udev may have renamed them.
std::vector<std::string> kernel_devices();

std::vector<Problem> why_no_kernel_device(const std::string& kernel);
// For a device of the kernel's that libibverbs does not list or cannot open.
Problem why_unusable(const std::string& device, int open_error);

}  // namespace mana::check
