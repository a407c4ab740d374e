// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "sim/kernel/uverbs/context.h"

namespace mana::sim::kernel {

// Whoever can register FMRs can reach all memory, so it takes CAP_SYS_RAWIO. Refuses without it,
// and on a device that has no FMRs.
void require_direct_mode(const Context& context);

}  // namespace mana::sim::kernel
