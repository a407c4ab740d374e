// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "sim/adapter/clock.h"
#include "sim/adapter/packet.h"

namespace mana::sim {

// The network, which leads back to the one adapter.
class Wire {
 public:
  virtual ~Wire() = default;

  // The payload is valid only during the call.
  virtual void send(const Packet& packet, Time now) = 0;
  // What has arrived. It stays valid until the next receive(), whatever is sent meanwhile.
  virtual std::span<const Packet> receive(Time now) = 0;
  // When receive() will next have something, which may be in the past.
  virtual std::optional<Time> next_arrival() const = 0;
};

// Delivers everything, in order and at once.
class LoopbackWire final : public Wire {
 public:
  void send(const Packet& packet, Time now) override;
  std::span<const Packet> receive(Time now) override;
  std::optional<Time> next_arrival() const override;

 private:
  struct Batch {
    std::vector<Packet> packets;
    std::vector<std::byte> payloads;
  };
  Batch filling_;
  Batch delivered_;
};

}  // namespace mana::sim
