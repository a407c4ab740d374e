// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/discovery/counters.h"

#include "sim/adapter/adapter.h"

namespace mana::sim::kernel {

std::vector<std::pair<std::string, uint64_t>> port_counters(const Machine& machine,
                                                            const Device& device,
                                                            const Port& port) {
  std::vector<std::pair<std::string, uint64_t>> all;
  if (!device.has_rdma || !machine.features.port_counters) return all;
  const Counters& counters = machine.adapter.counters(port.number);
  for (const NamedCounter& counter : named_counters()) {
    all.emplace_back(counter.name, counters.*counter.value);
  }
  all.emplace_back("dup_rx_requests", counters.responder_dup_request);
  all.emplace_back("current_rate", 100'000);
  // mana_ib's counters for what the model never meets, congestion above all.
  for (const char* name : {"nak_inv_read", "general_hw_error", "received_cnps", "num_qps_congested",
                           "rate_inc_events", "num_qps_recovered"}) {
    all.emplace_back(name, 0);
  }
  return all;
}

}  // namespace mana::sim::kernel
