// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// BAR 0: three registers, the mailbox that sets up the management channel, and the doorbell pages.
#pragma once

#include <cstdint>

#include "gdma/field.h"

namespace mana::sim::pci {

inline constexpr uint32_t kVectors = 16;  // of MSI-X

// The registers, at the start of the BAR, tell the driver where the rest is.
struct Registers {
  uint64_t unused = 0;
  uint64_t doorbells_offset = 0x10000;
  uint64_t doorbell_page_bytes = 4096;
  uint64_t mailbox_offset = 0x1000;
};
inline constexpr Registers kRegisters;
inline constexpr uint64_t kRegisterBarBytes = 32 << 20;

// Writing the header sends the message, and the answer replaces the header.
struct Mailbox {
  enum Ring : uint8_t { kEventRing, kCompletionRing, kRecvRing, kSendRing };  // one page each
  enum Type : uint8_t { kEstablish = 1, kDestroy = 2 };
  using MessageType = gdma::Field<0, 3>;
  using IsAnswer = gdma::Flag<7>;
  using Status = gdma::Field<8, 8>;

  uint8_t page_numbers[4][6];  // the low 48 bits
  uint16_t page_number_tops;   // four more for each
  uint16_t vector;
  uint32_t header;

  constexpr uint64_t address_of(Ring ring) const {
    uint64_t number = page_number_tops >> (4 * ring) & 0xf;
    for (int i = 5; i >= 0; --i) number = number << 8 | page_numbers[ring][i];
    return number << 12;
  }
};
static_assert(sizeof(Mailbox) == 32);

// The other doorbells are in gdma/doorbell.h. This one is laid out as a CQ's.
inline constexpr uint32_t kEventQueueDoorbell = 0xff8;

}  // namespace mana::sim::pci
