// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What a driver leaves for the device to do to a frame.
#pragma once

#include <functional>
#include <optional>

#include "sim/pci/network/switch.h"

namespace mana::sim::pci {

inline constexpr uint16_t kMaxFrameBytes = 9014;            // without a VLAN tag
inline constexpr uint32_t kMaxUnsegmentedBytes = 65 << 10;  // the longest IP packet, and headers

struct Offloads {
  bool ip_checksum = false;
  bool tcp_checksum = false;
  bool udp_checksum = false;
  uint32_t tcp_offset = 0;
  std::optional<uint32_t> segment_bytes;  // cut TCP's payload into pieces of this size
  std::optional<uint16_t> vlan_tag;
};

// Passes the finished frames to `send`. Returns false, having sent none, if the frame's headers do
// not allow what is asked.
bool apply_offloads(const Frame& frame, const Offloads& offloads,
                    const std::function<void(const Frame&)>& send);

}  // namespace mana::sim::pci
