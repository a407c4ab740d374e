// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/vfio/config_space.h"

#include <linux/pci_regs.h>

#include <algorithm>
#include <cstring>

#include "sim/pci/layout/registers.h"
#include "sim/pci/vfio/protocol.h"

namespace mana::sim::pci::vfio {
namespace {

constexpr uint16_t kMicrosoft = 0x1414;
constexpr uint16_t kManaVirtualFunction = 0x00ba;
constexpr uint16_t kEthernetClass = 0x0200;
constexpr uint32_t kMsixCapability = 0x40;
constexpr uint32_t kExpressCapability = 0x50;
constexpr uint32_t kPendingBitsOffset = kMsixBarBytes / 2;
constexpr uint64_t kBarKind = PCI_BASE_ADDRESS_MEM_TYPE_64 | PCI_BASE_ADDRESS_MEM_PREFETCH;

struct ConfigRegister {
  uint32_t offset;
  uint32_t size_bytes;
  uint64_t value;
  uint64_t writable_bits = 0;
};

constexpr ConfigRegister kConfigRegisters[] = {
    {PCI_VENDOR_ID, 2, kMicrosoft},
    {PCI_DEVICE_ID, 2, kManaVirtualFunction},
    {PCI_COMMAND, 2, 0, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_INTX_DISABLE},
    {PCI_STATUS, 2, PCI_STATUS_CAP_LIST},
    {PCI_CLASS_DEVICE, 2, kEthernetClass},
    {PCI_BASE_ADDRESS_0 + 4 * kRegisterBar, 8, kBarKind, ~(kRegisterBarBytes - 1)},
    {PCI_BASE_ADDRESS_0 + 4 * kMsixBar, 8, kBarKind, ~uint64_t{kMsixBarBytes - 1}},
    {PCI_SUBSYSTEM_VENDOR_ID, 2, kMicrosoft},
    {PCI_CAPABILITY_LIST, 1, kMsixCapability},

    {kMsixCapability + PCI_CAP_LIST_ID, 1, PCI_CAP_ID_MSIX},
    {kMsixCapability + PCI_CAP_LIST_NEXT, 1, kExpressCapability},
    {kMsixCapability + PCI_MSIX_FLAGS, 2, kVectors - 1,
     PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL},
    {kMsixCapability + PCI_MSIX_TABLE, 4, kMsixBar},
    {kMsixCapability + PCI_MSIX_PBA, 4, kPendingBitsOffset | kMsixBar},

    {kExpressCapability + PCI_CAP_LIST_ID, 1, PCI_CAP_ID_EXP},
    {kExpressCapability + PCI_EXP_FLAGS, 2, 2},  // version 2, an endpoint
    {kExpressCapability + PCI_EXP_DEVCTL, 2, 0, uint16_t(~PCI_EXP_DEVCTL_BCR_FLR)},
};

}  // namespace

ConfigSpace::ConfigSpace() {
  for (const ConfigRegister& entry : kConfigRegisters) {
    std::memcpy(&bytes_[entry.offset], &entry.value, entry.size_bytes);
    std::memcpy(&writable_bits_[entry.offset], &entry.writable_bits, entry.size_bytes);
  }
}

void ConfigSpace::read(size_t offset, std::span<std::byte> data) const {
  std::ranges::copy(std::span(bytes_).subspan(offset, data.size()), data.begin());
}

void ConfigSpace::write(size_t offset, std::span<const std::byte> data) {
  for (const std::byte byte : data) {
    bytes_[offset] = (bytes_[offset] & ~writable_bits_[offset]) | (byte & writable_bits_[offset]);
    ++offset;
  }
}

}  // namespace mana::sim::pci::vfio
