// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>

#include "tests/fault/journal.h"

namespace mana::test::fault {

// Runs the provider against the kernel and adapter models, as the seed decides. Throws if a promise
// of the verbs is broken.
void simulate(uint64_t seed, Journal& journal);

}  // namespace mana::test::fault
