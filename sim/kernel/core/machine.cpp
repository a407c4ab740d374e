// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/core/machine.h"

#include <rdma/ib_user_verbs.h>

#include <bit>

#include "sim/adapter/adapter.h"
#include "uapi/mana_abi.h"

namespace mana::sim::kernel {
namespace {

std::vector<Device> make_devices(const KernelOptions& options, const KernelFeatures& features,
                                 const Network& network) {
  // udev's names tell the protocol, if the device has one, and then the PCI domain, bus and slot.
  Device rdma{.name = options.udev_names ? "roceP30832p0s0" : "mana_0",
              .has_rdma = true,
              .guid = std::bit_cast<uint64_t>(eui64_of(network.port(1).mac)),
              .vendor_id = features.split_devices ? uapi::kPciVendor : 0u,
              .part_id = features.split_devices ? uapi::kPartRnic : uapi::kPartCombined,
              .capability_flags = IB_UVERBS_DEVICE_RC_RNR_NAK_GEN};
  if (options.part_id) rdma.part_id = *options.part_id;
  if (features.kernel_rc) rdma.capability_flags |= IB_UVERBS_DEVICE_MEM_MGT_EXTENSIONS;
  if (!features.split_devices) return {rdma};

  Device ethernet{.name = options.udev_names ? "rdmaP30832p0s0" : "manae_0",
                  .vendor_id = uapi::kPciVendor,
                  .part_id = uapi::kPartEthernet,
                  .capability_flags = IB_UVERBS_DEVICE_RC_RNR_NAK_GEN};
  const bool ethernet_first = options.udev_names || features.ethernet_first;
  auto devices = ethernet_first ? std::vector{ethernet, rdma} : std::vector{rdma, ethernet};
  devices.back().index = 1;
  return devices;
}

}  // namespace

// The numbers are those that Linux gives these devices.
DeviceNode Device::node() const {
  return {"uverbs" + std::to_string(index), 231, 192 + index};
}

DeviceNode cm_node() {
  return {"rdma_cm", 10, 121};
}

Machine::Machine(const KernelOptions& chosen, Adapter& hardware, Host& owner)
    : options(chosen),
      features(chosen.profile),
      adapter(hardware),
      host(owner),
      network(hardware.config().limits.ports),
      devices(make_devices(options, features, network)) {}

}  // namespace mana::sim::kernel
