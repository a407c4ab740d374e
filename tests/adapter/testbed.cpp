// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/adapter/testbed.h"

#include <algorithm>
#include <utility>

namespace mana::test {

void TappedWire::send(const sim::Packet& packet, sim::Time now) {
  sent.emplace_back(packet).payload = {};
  if (!drops || !drops(packet)) inner.send(packet, now);
}

size_t TappedWire::count(sim::Operation operation) const {
  return std::ranges::count(sent, operation, &sim::Packet::operation);
}

Testbed::Testbed(const sim::AdapterConfig& config) : adapter(config, clock, wire, *this) {}

void Testbed::settle() {
  for (int steps = 0; adapter.run(); ++steps) {
    if (steps == 1'000'000) throw std::runtime_error("the adapter never comes to rest");
  }
}

void Testbed::run_for(sim::Duration duration) {
  const sim::Time end = clock.now() + duration;
  settle();
  while (clock.now() < end) {
    clock.advance_to(std::min(adapter.next_deadline().value_or(end), end));
    settle();
  }
}

void Testbed::run_out() {
  run_for(std::chrono::hours(1));
  if (adapter.next_deadline()) throw std::runtime_error("the adapter is still busy after an hour");
}

void Testbed::explanation(sim::PageId, uint32_t, std::string_view why) {
  explanations.append(why).append("\n");
}

void Testbed::take_doorbells(sim::PageId) {
  if (late_doorbells) std::exchange(late_doorbells, {})();
}

sim::AdapterConfig extended_adapter() {
  return {.features = {.extended_wqes = true, .fmr_in_oob = true}};
}

}  // namespace mana::test
