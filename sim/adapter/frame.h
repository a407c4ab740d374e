// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "sim/adapter/packet.h"

namespace mana::sim {

// Replaces `frame` with the packet as a capture shows it: from the Ethernet header to the ICRC.
void serialize_frame(const Packet& packet, std::vector<std::byte>& frame);

// What a UD receive starts with: the IPv6 header, or 20 zero bytes and the IPv4 header.
std::array<std::byte, 40> global_route_header(const Packet& packet);

}  // namespace mana::sim
