// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "tests/support/device.h"

namespace mana::test {

// verbs.h's function is static, so a type that named it could not be a member in a header.
inline int dealloc_td(ibv_td* td) {
  return ibv_dealloc_td(td);
}

using ThreadDomain = Owned<ibv_td, dealloc_td>;

inline ThreadDomain make_thread_domain(const Device& device) {
  ibv_td_init_attr attr{};
  return ThreadDomain(checked(ibv_alloc_td(device.context(), &attr), "ibv_alloc_td"));
}

inline Pd make_parent_domain(ibv_pd* pd, ibv_td* td) {
  ibv_parent_domain_init_attr attr{.pd = pd, .td = td};
  return Pd(checked(ibv_alloc_parent_domain(pd->context, &attr), "ibv_alloc_parent_domain"));
}

}  // namespace mana::test
