// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Memory windows. They can be allocated but not bound, since the request that binds is not public.
#pragma once

#include <infiniband/verbs.h>

namespace mana {

ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type);
int dealloc_mw(ibv_mw* mw);

}  // namespace mana
