// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>

namespace mana {

// A C program may put any number in an enum, which C++ must not then read as one.
template <class Enum>
uint32_t integer_of(const Enum& value) {
  static_assert(sizeof value == sizeof(uint32_t));
  uint32_t number;
  __builtin_memcpy(&number, &value, sizeof number);
  return number;
}

}  // namespace mana
