// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "sim/adapter/random.h"
#include "sim/adapter/wire.h"

namespace mana::sim {

struct WireFaults {
  double loss = 0;  // probabilities for each packet, from 0 to 1
  double duplication = 0;
  double reordering = 0;
  Duration delay{};                                         // of every packet
  Duration reorder_window = std::chrono::microseconds(50);  // the most that a straggler lags
  uint64_t seed = 1;
  size_t capacity = SIZE_MAX;  // a packet is lost if this many are under way
};

// The same seed and the same packets give the same faults.
class FaultyWire final : public Wire {
 public:
  explicit FaultyWire(const WireFaults& faults) : faults_(faults), random_(faults.seed) {}

  // Packets under way keep their fate, and the seed is ignored.
  void set_faults(const WireFaults& faults) { faults_ = faults; }

  void send(const Packet& packet, Time now) override;
  std::span<const Packet> receive(Time now) override;
  std::optional<Time> next_arrival() const override;

 private:
  struct Stored {
    Packet packet;
    std::vector<std::byte> payload;
  };
  using Schedule = std::multimap<Time, Stored>;

  void enqueue(const Packet& packet, Time now);

  WireFaults faults_;
  Random random_;
  Schedule under_way_;
  std::vector<Schedule::node_type> delivered_;
  std::vector<Schedule::node_type> spare_;  // reused, so that a packet costs no allocation
  std::vector<Packet> batch_;
};

// A FaultyWire, or the faster LoopbackWire if there are no faults.
std::unique_ptr<Wire> make_wire(const WireFaults& faults);

}  // namespace mana::sim
