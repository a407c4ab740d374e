// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "sim/pci/firmware/channel.h"
#include "sim/pci/firmware/ethernet.h"
#include "sim/pci/firmware/memory_keys.h"
#include "sim/pci/firmware/rdma.h"
#include "sim/pci/firmware/resources.h"
#include "sim/pci/function.h"

namespace mana::sim::pci {

// All that exists from the moment that a driver establishes the management channel until it
// destroys it, or the function is reset.
class Firmware final : private Clock, private Wire, private Events {
 public:
  // The first port carries RDMA. Throws a Refusal for a bad mailbox.
  Firmware(const Surroundings& surroundings, std::span<SwitchPort> ports, const Mailbox& mailbox);

  void ring(PageId page, uint32_t offset, uint64_t value);
  void run();
  std::optional<Time> next_deadline() const;

 private:
  bool run_adapter();

  // The adapter's clock, which the divisor slows.
  Time now() const override { return surroundings_.clock.now() / surroundings_.clock_divisor; }

  // The adapter's wire leads only out. Arrivals keep real time, so run_adapter() brings them.
  void send(const Packet& packet, Time /*now*/) override { rdma_port_.send(packet); }
  std::span<const Packet> receive(Time /*now*/) override { return {}; }
  std::optional<Time> next_arrival() const override { return std::nullopt; }

  void completion(uint32_t cq_id) override { rdma_.on_completion(cq_id); }
  void qp_fatal(uint32_t qp_number) override { rdma_.on_qp_fatal(qp_number); }
  void violation(PageId page, std::string_view what) override;
  void explanation(PageId page, uint32_t qp_number, std::string_view why) override;
  void trace(PageId page, std::string_view line) override;
  void take_doorbells(PageId /*page*/) override { surroundings_.machine.take_doorbells(); }

  const Surroundings& surroundings_;
  SwitchPort& rdma_port_;
  Core core_;
  Resources resources_{core_};
  MemoryKeys memory_keys_{core_};
  Rdma rdma_{core_};
  Ethernet ethernet_;
  Channel channel_;
};

}  // namespace mana::sim::pci
