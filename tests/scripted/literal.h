// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// For tests that spell out bytes. Text is hexadecimal, in memory order, four bytes to a group.
#pragma once

#include <string>
#include <string_view>

#include "tests/scripted/script.h"

namespace mana::test {

inline constexpr ibv_sge kSgeA{0x7f00'0000'1000, 2500, 0x1100};
inline constexpr ibv_sge kSgeB{0x7f00'0000'2000, 16, 0x1100};
inline constexpr Remote kRemote{0x1122'3344'5566'7788, 0x2200};
inline constexpr __be32 kImmediate = __builtin_bswap32(0xa1b2'c3d4);

using Bells = std::vector<Doorbell>;

std::string hex(const void* start, size_t size_bytes);
std::string hex(const WorkRing& ring, uint32_t start, uint32_t size_bytes);

// A CQE from its first bytes and its last four, which must have the owner that is due.
void push_literal(CqRing& ring, std::string_view first_bytes, std::string_view trailer);

}  // namespace mana::test
