// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/faulty_wire.h"

#include <utility>

namespace mana::sim {

void FaultyWire::send(const Packet& packet, Time now) {
  if (random_.chance(faults_.loss)) return;
  enqueue(packet, now);
  if (random_.chance(faults_.duplication)) enqueue(packet, now);
}

void FaultyWire::enqueue(const Packet& packet, Time now) {
  if (under_way_.size() >= faults_.capacity) return;
  Time arrival = now + faults_.delay;
  if (random_.chance(faults_.reordering) && faults_.reorder_window > Duration::zero()) {
    arrival += Duration(1 + random_.next() % faults_.reorder_window.count());
  }

  Schedule::iterator entry;
  if (spare_.empty()) {
    entry = under_way_.emplace(arrival, Stored{});
  } else {
    spare_.back().key() = arrival;
    entry = under_way_.insert(std::move(spare_.back()));
    spare_.pop_back();
  }
  Stored& stored = entry->second;
  stored.payload.assign(packet.payload.begin(), packet.payload.end());
  stored.packet = packet;
  stored.packet.payload = stored.payload;
}

std::span<const Packet> FaultyWire::receive(Time now) {
  for (Schedule::node_type& node : delivered_) spare_.push_back(std::move(node));
  delivered_.clear();
  batch_.clear();
  while (!under_way_.empty() && under_way_.begin()->first <= now) {
    batch_.push_back(under_way_.begin()->second.packet);
    delivered_.push_back(under_way_.extract(under_way_.begin()));
  }
  return batch_;
}

std::optional<Time> FaultyWire::next_arrival() const {
  if (under_way_.empty()) return std::nullopt;
  return under_way_.begin()->first;
}

std::unique_ptr<Wire> make_wire(const WireFaults& faults) {
  if (faults.loss == 0 && faults.duplication == 0 && faults.reordering == 0 &&
      faults.delay == Duration::zero()) {
    return std::make_unique<LoopbackWire>();
  }
  return std::make_unique<FaultyWire>(faults);
}

}  // namespace mana::sim
