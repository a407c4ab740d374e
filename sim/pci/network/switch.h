// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "sim/adapter/faulty_wire.h"

namespace mana::sim::pci {

using Frame = std::vector<std::byte>;  // from the Ethernet header on

class SwitchPort;

// Joins the ports of all guests, and forwards by MAC address. What an adapter sends or receives
// travels as a decoded packet, and meets the wire's faults. Other frames arrive at once.
class Switch {
 public:
  // The tap sees each frame as it is sent, so also those that are then lost.
  using Tap = std::function<void(std::span<const std::byte>)>;

  Switch(Clock& clock, const WireFaults& faults, Tap tap = {})
      : clock_(clock), faults_(faults), tap_(std::move(tap)) {}

 private:
  friend SwitchPort;

  Clock& clock_;
  WireFaults faults_;
  Tap tap_;
  std::map<Mac, SwitchPort*> ports_;
};

// Is part of the switch for as long as it exists. It loses what it has no room for.
class SwitchPort {
 public:
  static constexpr size_t kMaxFrames = 8192;
  static constexpr size_t kMaxDelayedPackets = 32768;

  SwitchPort(Switch& network, const Mac& mac, bool carries_rdma);
  SwitchPort(const SwitchPort&) = delete;
  ~SwitchPort() { network_.ports_.erase(mac_); }

  const Mac& mac() const { return mac_; }
  bool carries_rdma() const { return carries_rdma_; }

  void send(const Packet& packet);
  void send(const Frame& frame);  // which has at least an Ethernet header

  // The packets that have arrived. They stay valid until the next call.
  std::span<const Packet> receive_packets();
  void turn_packets_into_frames();
  std::optional<Time> next_arrival() const { return packets_->next_arrival(); }
  std::deque<Frame>& frames() { return frames_; }

 private:
  void accept(const Packet& packet);
  void accept(const Frame& frame);

  Switch& network_;
  Mac mac_;
  bool carries_rdma_;
  std::unique_ptr<Wire> packets_;
  std::deque<Frame> frames_;
  Frame serialized_;
};

}  // namespace mana::sim::pci
