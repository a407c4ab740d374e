// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Named bit ranges of the adapter's little-endian words. A word is composed in a register and
// stored once, which C bit-fields do not promise.
#pragma once

#include <bit>
#include <cstdint>

namespace mana::gdma {

static_assert(std::endian::native == std::endian::little, "MANA exists on little-endian CPUs only");

template <unsigned Lsb, unsigned Width, class T = uint32_t>
struct Field {
  static_assert(Width > 0 && Lsb + Width <= 32);
  static constexpr uint32_t kMask = (~0u >> (32 - Width)) << Lsb;
  static constexpr T get(uint32_t word) { return T((word & kMask) >> Lsb); }
  static constexpr uint32_t put(T value) { return (uint32_t(value) << Lsb) & kMask; }
};

template <unsigned Bit>
using Flag = Field<Bit, 1, bool>;

// Two consecutive words as one 64-bit value.
constexpr uint64_t word_pair(uint32_t first, uint32_t second) {
  return first | uint64_t{second} << 32;
}

}  // namespace mana::gdma
