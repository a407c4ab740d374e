// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <optional>

#include "sim/kernel/interface/profile.h"

namespace mana::sim {

struct KernelOptions {
  Profile profile = Profile::kLegacy;
  std::optional<uint64_t> memlock_bytes;  // RLIMIT_MEMLOCK of every process; none is unlimited
  bool unprivileged = false;              // no CAP_NET_RAW and no CAP_SYS_RAWIO
  std::optional<uint32_t> part_id;        // in place of the RDMA device's vendor_part_id
  bool udev_names = false;                // devices are named by PCI slot, the Ethernet one first
  bool no_guest_rdma = false;             // Azure has not enabled RDMA for this VM
  bool trace = false;
  bool keeps_early_requests = false;  // see Kernel::age_early_requests()
};

}  // namespace mana::sim
