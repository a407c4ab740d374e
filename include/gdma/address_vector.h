// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The destination of a UD request, which the WQE's first SGE points to.
#pragma once

#include <cstdint>

#include "gdma/field.h"

namespace mana::gdma {

// Addresses are stored with their bytes reversed. An IPv4 address takes the last four bytes, and
// only the destination has the 0xffff of a mapped address before it.
struct AddressVector {
  uint8_t dest_ip[16];
  uint8_t dest_mac[6];
  uint16_t udp_src_port;
  uint8_t src_ip[16];
  uint32_t flags;
  uint32_t reserved;
};
static_assert(sizeof(AddressVector) == 48);

namespace address_flags {
using HopLimit = Field<0, 8>;
using Dscp = Field<20, 6>;
using IsIpv6 = Flag<31>;
}  // namespace address_flags

// A UD receive starts with this many bytes of network header.
inline constexpr uint32_t kGrhBytes = 40;

}  // namespace mana::gdma
