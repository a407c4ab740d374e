// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "sim/adapter/adapter.h"
#include "sim/adapter/faulty_wire.h"

namespace mana::test {

template <class T>
T granted(const sim::Reply<T>& reply) {
  if (!reply) throw std::runtime_error("firmware refused: " + reply.reason());
  return *reply;
}

// Shows the test each packet, and lets it drop some.
class TappedWire final : public sim::Wire {
 public:
  void send(const sim::Packet& packet, sim::Time now) override;
  std::span<const sim::Packet> receive(sim::Time now) override { return inner.receive(now); }
  std::optional<sim::Time> next_arrival() const override { return inner.next_arrival(); }

  size_t count(sim::Operation operation) const;

  sim::FaultyWire inner{{}};
  std::function<bool(const sim::Packet&)> drops;
  std::vector<sim::Packet> sent;  // dropped or not; without their payloads
};

// An adapter on a virtual clock, and all that it has said.
class Testbed final : private sim::Events {
 public:
  explicit Testbed(const sim::AdapterConfig& config = {});

  // Does all that can be done without time passing.
  void settle();
  void run_for(sim::Duration duration);
  // Until no timer runs and the wire is empty. Throws if that takes a virtual hour.
  void run_out();

  sim::VirtualClock clock;
  TappedWire wire;
  sim::Adapter adapter;

  std::vector<uint32_t> cq_events;
  std::vector<uint32_t> fatal_qps;
  std::vector<std::string> violations;
  std::string explanations;  // one a line
  std::vector<std::string> trace_lines;
  std::function<void()> late_doorbells;

 private:
  void completion(uint32_t cq_id) override { cq_events.push_back(cq_id); }
  void qp_fatal(uint32_t qp_number) override { fatal_qps.push_back(qp_number); }
  void violation(sim::PageId, std::string_view what) override { violations.emplace_back(what); }
  void explanation(sim::PageId, uint32_t, std::string_view why) override;
  void trace(sim::PageId, std::string_view line) override { trace_lines.emplace_back(line); }
  void take_doorbells(sim::PageId) override;
};

sim::AdapterConfig extended_adapter();

}  // namespace mana::test
