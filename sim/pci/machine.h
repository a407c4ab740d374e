// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <string_view>

namespace mana::sim::pci {

// What the device has to say about one guest.
class Log {
 public:
  virtual ~Log() = default;

  // The guest's driver or provider broke the protocol.
  virtual void violation(std::string_view what) = 0;
  // Why a command was refused, or a QP failed.
  virtual void note(std::string_view text) = 0;
  virtual void trace(std::string_view line) = 0;
  virtual bool is_tracing() const = 0;
};

// The machine that the function is plugged into, apart from its memory.
class Machine {
 public:
  virtual ~Machine() = default;

  virtual void interrupt(uint32_t vector) = 0;
  // Passes the doorbells that are under way to Function::write(), and nothing else.
  virtual void take_doorbells() = 0;
};

}  // namespace mana::sim::pci
