// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How a command fails. Its handler throws before it has changed anything.
#pragma once

#include <cstdint>

#include "sim/adapter/model/fault.h"

namespace mana::sim::pci {

template <class... Args>
void require(bool holds, fmt::format_string<Args...> otherwise, Args&&... args) {
  if (!holds) throw refuse(otherwise, std::forward<Args>(args)...);
}

template <class T>
T granted(const Reply<T>& reply) {
  if (!reply) throw Refusal(reply.refusal());
  return *reply;
}

// The handle of an object of the adapter is its number.
inline uint32_t number_of(uint64_t handle) {
  require(handle <= UINT32_MAX, "{:#x} is no handle", handle);
  return handle;
}

}  // namespace mana::sim::pci
