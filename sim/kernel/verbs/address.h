// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <rdma/ib_user_verbs.h>

#include "sim/kernel/uverbs/context.h"

namespace mana::sim::kernel {

// Finds the source GID and the destination's MAC, or refuses. Leaves the UDP port to the caller.
Route resolve_route(const Context& context, const ib_uverbs_ah_attr& vector);

}  // namespace mana::sim::kernel
