// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The state that all parts of the kernel model share.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "sim/kernel/core/features.h"
#include "sim/kernel/core/file.h"
#include "sim/kernel/core/network.h"
#include "sim/kernel/interface/options.h"
#include "sim/kernel/interface/views.h"

namespace mana::sim {
class Adapter;
}

namespace mana::sim::kernel {

// Linux 6.16 split the one device into an RNIC and an Ethernet device, which share their ports.
struct Device {
  static constexpr uint8_t kNodeTypeAdapter = 1;
  static constexpr uint32_t kCompletionVectors = 8;

  DeviceNode node() const;

  uint32_t index;
  std::string name;
  bool has_rdma;
  uint64_t guid;  // big-endian
  uint32_t vendor_id;
  uint32_t part_id;
  uint32_t capability_flags;
};

DeviceNode cm_node();

struct Machine {
  Machine(const KernelOptions& chosen, Adapter& hardware, Host& owner);

  const Device& rdma_device() const { return *std::ranges::find_if(devices, &Device::has_rdma); }
  std::span<const Device> present_devices() const {
    return std::span(devices).first(removed ? 0 : devices.size());
  }

  const KernelOptions options;
  const KernelFeatures features;
  Adapter& adapter;
  Host& host;
  Network network;
  const std::vector<Device> devices;
  FileTable files;
  bool removed = false;
};

}  // namespace mana::sim::kernel
