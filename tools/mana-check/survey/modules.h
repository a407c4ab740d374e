// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <string>
#include <vector>

#include "tools/mana-check/base/report.h"

namespace mana::check {

// Every reason that can be found why this release of the kernel has no RDMA device for an adapter
// that is present. There is always at least one.
std::vector<Problem> why_no_kernel_driver(const std::string& kernel);

}  // namespace mana::check
