// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "sim/adapter/packet.h"

namespace mana::sim {

// Replaces `frame` with the packet as a capture shows it: from the Ethernet header to the ICRC.
void serialize_frame(const Packet& packet, std::vector<std::byte>& frame);

// The reverse. Gives nothing unless the frame is a whole RC, UC or UD packet of RoCEv2 with a right
// ICRC. The payload points into the frame.
std::optional<Packet> parse_frame(std::span<const std::byte> frame);

// What a UD receive starts with: the IPv6 header, or 20 zero bytes and the IPv4 header.
std::array<std::byte, 40> global_route_header(const Packet& packet);

}  // namespace mana::sim
