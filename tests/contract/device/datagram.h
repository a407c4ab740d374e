// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "tests/support/verbs.h"

namespace mana::test {

// What a UD receive holds ahead of the message.
inline constexpr size_t kGrhBytes = sizeof(ibv_grh);

using Ah = Owned<ibv_ah, ibv_destroy_ah>;

inline Ah make_ah(const Pd& pd, const ibv_gid& destination, const Path& path = {}) {
  ibv_ah_attr route = route_to(destination, path);
  return Ah(checked(ibv_create_ah(pd.get(), &route), "ibv_create_ah"));
}

inline Send addressed(Send request, const Ah& ah, const Qp& to, uint32_t qkey = Path{}.qkey) {
  request.wr.wr.ud = {ah.get(), to.number(), qkey};
  return request;
}

}  // namespace mana::test
