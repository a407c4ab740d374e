// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "sim/pci/firmware/core.h"

namespace mana::sim::pci {

// The commands for PDs, MRs, windows and device memory.
class MemoryKeys {
 public:
  explicit MemoryKeys(Core& core);

 private:
  CreatePd::Response create_pd(const CreatePd& request);
  void destroy_pd(const DestroyPd& request);
  CreateMr::Response create_mr(const CreateMr& request);
  void destroy_mr(const DestroyMr& request);
  Handle allocate_device_memory(const AllocateDeviceMemory& request);
  void free_device_memory(const FreeDeviceMemory& request);

  uint32_t create_key(const CreateMr& request);
  uint32_t register_region(uint32_t pd, uint64_t region, uint64_t iova, uint32_t rights);

  Core& core_;
};

}  // namespace mana::sim::pci
