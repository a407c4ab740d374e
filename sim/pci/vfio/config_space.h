// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace mana::sim::pci::vfio {

inline constexpr uint32_t kConfigSpaceBytes = 4096;
// QEMU emulates the MSI-X table that this BAR holds, and the vectors' masks.
inline constexpr uint32_t kMsixBarBytes = 0x4000;

// The PCI configuration space of a MANA virtual function. An access lies within it.
class ConfigSpace {
 public:
  ConfigSpace();

  void read(size_t offset, std::span<std::byte> data) const;
  void write(size_t offset, std::span<const std::byte> data);

 private:
  std::array<std::byte, kConfigSpaceBytes> bytes_{};
  std::array<std::byte, kConfigSpaceBytes> writable_bits_{};
};

}  // namespace mana::sim::pci::vfio
