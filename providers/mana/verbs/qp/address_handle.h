// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Destinations of UD requests. Only the PROPOSED kernel interface has objects for them.
#pragma once

#include <infiniband/verbs.h>

namespace mana {

ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr);
int destroy_ah(ibv_ah* ah);

}  // namespace mana
