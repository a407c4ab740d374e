// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Memory on the adapter, which only work requests can reach.
#pragma once

#include <infiniband/verbs.h>

namespace mana {

ibv_dm* alloc_dm(ibv_context* context, ibv_alloc_dm_attr* attr);
int free_dm(ibv_dm* dm);

}  // namespace mana
