// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <map>

#include "sim/adapter/memory.h"
#include "sim/pci/vfio/protocol.h"

namespace mana::sim::pci::vfio {

// The parts of a guest's memory that QEMU has mapped for DMA, and nothing else.
class GuestMemory final : public Memory {
 public:
  GuestMemory() = default;
  GuestMemory(const GuestMemory&) = delete;
  ~GuestMemory() override { unmap({.flags = Unmap::kAll}); }

  // Both return 0 or an errno.
  int map(const Map& request, int file);
  int unmap(const Unmap& request);

  size_t read(std::span<const ReadPiece> pieces) override;
  size_t write(std::span<const WritePiece> pieces) override;

 private:
  struct Mapping {
    std::span<std::byte> bytes;
    uint32_t flags;
  };

  // From the address to the end of its mapping, if that grants the right.
  std::span<std::byte> find(uint64_t address, uint32_t right) const;
  template <class Byte>
  size_t transfer(std::span<const Piece<Byte>> pieces) const;

  std::map<uint64_t, Mapping> mappings_;  // by DMA address; they neither overlap nor wrap
};

}  // namespace mana::sim::pci::vfio
