// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The payload of a fast registration: page entries, padding to a multiple of 64 bytes, then the
// region's descriptor. The adapter reads it when it executes the request.
#pragma once

#include <cstdint>

#include "gdma/field.h"

namespace mana::gdma {

inline constexpr uint32_t kPageShift = 12;
inline constexpr uint32_t kPageBytes = 1u << kPageShift;
inline constexpr uint32_t kMaxFmrPages = 504;
inline constexpr uint64_t kPageValid = 1;  // set in each entry, beside the DMA address

// The vendor's "memory region table" (MST) entry.
struct RegionDescriptor {
  uint32_t reserved0;
  uint32_t flags;
  uint64_t reserved1;
  uint64_t iova;
  uint64_t length;
  uint64_t reserved2[4];
};
static_assert(sizeof(RegionDescriptor) == 64);

namespace region_flags {
using PageShiftAbove12 = Field<8, 5>;
using Access = Field<16, 8>;
using AddressType = Field<24, 2>;
inline constexpr uint32_t kVirtualAddress = 2;
}  // namespace region_flags

namespace region_access {
inline constexpr uint32_t kLocalRead = 1 << 0;
inline constexpr uint32_t kLocalWrite = 1 << 1;
inline constexpr uint32_t kRemoteRead = 1 << 2;
inline constexpr uint32_t kRemoteWrite = 1 << 3;
inline constexpr uint32_t kRemoteAtomic = 1 << 4;
inline constexpr uint32_t kBindWindow = 1 << 5;
inline constexpr uint32_t kInvalidate = 1 << 6;
inline constexpr uint32_t kFmr = 1 << 7;
}  // namespace region_access

// A registration chooses the tag.
namespace memory_key {
using Tag = Field<0, 8>;
using Index = Field<8, 24>;
}  // namespace memory_key

constexpr uint32_t page_table_bytes(uint32_t pages) {
  return ((pages * 8 + 63) & ~63u) + uint32_t{sizeof(RegionDescriptor)};
}
static_assert(page_table_bytes(kMaxFmrPages) == kPageBytes);

}  // namespace mana::gdma
