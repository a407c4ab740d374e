// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstddef>
#include <vector>

#include "sim/adapter/packet.h"

namespace mana::sim {

// Replaces `frame` with the packet as a capture shows it: from the Ethernet header to the ICRC.
void serialize_frame(const Packet& packet, std::vector<std::byte>& frame);

}  // namespace mana::sim
