// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>

#include "sim/adapter/clock.h"
#include "sim/adapter/memory.h"
#include "sim/pci/layout/registers.h"
#include "sim/pci/machine.h"
#include "sim/pci/network/switch.h"

namespace mana::sim::pci {

class Firmware;

struct Surroundings {
  std::shared_ptr<Memory> bus;  // the guest's memory, by DMA address
  Machine& machine;
  Log& log;
  Switch& network;
  Clock& clock;
  uint32_t clock_divisor = 1;  // makes the adapter's timers that many times as long
  uint8_t guest = 1;           // tells the ports of different functions apart
};

// MANA's PCI function, as its driver sees it through BAR 0. It has two Ethernet ports, of which the
// first also carries RDMA. Like the adapter, it is deterministic and not thread-safe.
class Function {
 public:
  explicit Function(Surroundings surroundings);
  Function(const Function&) = delete;
  ~Function();

  // An access lies within the BAR. What has no register reads as zero.
  void read(uint64_t offset, std::span<std::byte> data) const;
  void write(uint64_t offset, std::span<const std::byte> data);
  static bool is_doorbell(uint64_t offset) { return offset >= kRegisters.doorbells_offset; }
  void reset();

  // Does a bounded amount of work.
  void run();
  // When run() will next have work, which may be in the past. Other functions can bring it nearer.
  std::optional<Time> next_deadline() const;

 private:
  void answer_mailbox();

  Surroundings surroundings_;
  std::array<SwitchPort, 2> ports_;
  Mailbox mailbox_{};
  std::unique_ptr<Firmware> firmware_;
};

}  // namespace mana::sim::pci
