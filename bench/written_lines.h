// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <functional>
#include <set>

namespace mana::bench {

// Runs `work` one instruction at a time, and returns the numbers of the cache lines that it writes
// outside the stack. A lock that is taken and released counts, though its line ends up unchanged.
std::set<uintptr_t> written_lines(const std::function<void()>& work);

}  // namespace mana::bench
