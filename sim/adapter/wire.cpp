// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/wire.h"

#include <utility>

namespace mana::sim {

void LoopbackWire::send(const Packet& packet, Time /*now*/) {
  filling_.packets.push_back(packet);
  filling_.payloads.insert(filling_.payloads.end(), packet.payload.begin(), packet.payload.end());
}

std::span<const Packet> LoopbackWire::receive(Time /*now*/) {
  std::swap(filling_, delivered_);
  filling_.packets.clear();
  filling_.payloads.clear();

  // Only now has the buffer stopped moving.
  const std::byte* next = delivered_.payloads.data();
  for (Packet& packet : delivered_.packets) {
    packet.payload = {next, packet.payload.size()};
    next += packet.payload.size();
  }
  return delivered_.packets;
}

std::optional<Time> LoopbackWire::next_arrival() const {
  if (filling_.packets.empty()) return std::nullopt;
  return Time::zero();
}

}  // namespace mana::sim
