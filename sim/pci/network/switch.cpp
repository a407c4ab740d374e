// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/network/switch.h"

#include <cstring>

#include "sim/adapter/frame.h"

namespace mana::sim::pci {

SwitchPort::SwitchPort(Switch& network, const Mac& mac, bool carries_rdma)
    : network_(network), mac_(mac), carries_rdma_(carries_rdma) {
  // With one seed for all ports, both directions of a connection would lose the same packets.
  WireFaults faults = network.faults_;
  faults.seed += mac[4] << 8 | mac[5];
  faults.capacity = kMaxDelayedPackets;
  packets_ = make_wire(faults);
  network_.ports_[mac_] = this;
}

void SwitchPort::send(const Packet& packet) {
  if (network_.tap_) {
    serialize_frame(packet, serialized_);
    network_.tap_(serialized_);
  }
  const auto found = network_.ports_.find(packet.route.dest_mac);
  if (found != network_.ports_.end()) found->second->accept(packet);
}

void SwitchPort::send(const Frame& frame) {
  if (network_.tap_) network_.tap_(frame);
  Mac destination;
  std::memcpy(destination.data(), frame.data(), destination.size());
  const bool is_multicast = destination[0] & 1;
  for (const auto& [mac, port] : network_.ports_) {
    if (is_multicast ? port == this : mac != destination) continue;
    const std::optional<Packet> packet = port->carries_rdma_ ? parse_frame(frame) : std::nullopt;
    packet ? port->accept(*packet) : port->accept(frame);
  }
}

void SwitchPort::accept(const Packet& packet) {
  packets_->send(packet, network_.clock_.now());
}

void SwitchPort::accept(const Frame& frame) {
  if (frames_.size() < kMaxFrames) frames_.push_back(frame);
}

std::span<const Packet> SwitchPort::receive_packets() {
  return packets_->receive(network_.clock_.now());
}

void SwitchPort::turn_packets_into_frames() {
  for (const Packet& packet : receive_packets()) {
    serialize_frame(packet, serialized_);
    accept(serialized_);
  }
}

}  // namespace mana::sim::pci
