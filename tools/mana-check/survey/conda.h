// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <optional>

#include "tools/mana-check/base/report.h"

namespace mana::check {

// The programs of a conda environment load its own libibverbs, which has its own providers. This
// finds out what the active environment's does with a device that libmana serves here.
std::optional<Problem> check_conda_environment(const Device& device);

}  // namespace mana::check
