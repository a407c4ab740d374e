// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <bitset>

#include "sim/pci/function.h"
#include "sim/pci/vfio/config_space.h"
#include "sim/pci/vfio/connection.h"
#include "sim/pci/vfio/guest_memory.h"

namespace mana::sim::pci::vfio {

// Serves one function to one virtual machine.
class Server final : private Machine {
 public:
  Server(host::Descriptor socket, Log& log, Switch& network, Clock& clock, uint32_t clock_divisor,
         uint8_t guest);

  // Answers some requests, and lets the function work. Returns false once the machine is gone.
  bool run();
  // Call run() again by then, or when the descriptor is readable or has the room that is awaited.
  std::optional<Time> next_deadline() const;
  int descriptor() const { return connection_.descriptor(); }
  bool awaits_room() const { return connection_.awaits_room(); }

 private:
  using Bytes = std::vector<std::byte>;

  void serve(Request request);
  // Each returns the body of the reply, or throws a Failure.
  Bytes execute(Request& request);
  Bytes set_interrupts(Request& request);
  Bytes read_region(const Request& request) const;
  Bytes write_region(const Request& request);

  void interrupt(uint32_t vector) override;
  void take_doorbells() override;

  Log& log_;
  Connection connection_;
  std::shared_ptr<GuestMemory> memory_ = std::make_shared<GuestMemory>();
  ConfigSpace config_space_;
  std::array<host::Descriptor, kVectors> eventfds_;
  std::bitset<kVectors> pending_;  // raised while the vector had no eventfd
  Function function_;
};

}  // namespace mana::sim::pci::vfio
