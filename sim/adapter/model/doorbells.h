// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "sim/adapter/model/device.h"

namespace mana::sim {

// Acts on a doorbell, or ignores it and reports the provider's mistake. It starts no DMA but that
// of CQEs, so it is safe in the middle of a QP's turn.
void ring_doorbell(Device& device, PageId page, uint32_t offset, uint64_t value);

}  // namespace mana::sim
