// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "sim/adapter/model/work_queue.h"

namespace mana::sim {

// Before a resend, finds the WQEs from the one at `oldest` to the one at `newest` in the ring
// again: through the rollback area if `buffer` has one. They must not have changed.
MaybeFault reread_for_resend(const WorkQueue& queue, Memory& memory, const RingBuffer& buffer,
                             uint32_t oldest, uint32_t newest);

}  // namespace mana::sim
