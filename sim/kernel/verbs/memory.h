// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "sim/kernel/uverbs/context.h"

namespace mana::sim::kernel {

// Makes the object the owner of the key that firmware granted, or refuses if it granted none.
void take_key(Call& call, Context& context, Keyed& object, const Reply<uint32_t>& key);

}  // namespace mana::sim::kernel
