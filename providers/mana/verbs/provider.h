// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <infiniband/verbs.h>

namespace mana {

// Applications may hand manadv the objects of any provider.
bool is_ours(const ibv_context* context);

}  // namespace mana
