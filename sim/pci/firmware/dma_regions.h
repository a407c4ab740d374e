// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <map>
#include <memory>

#include "sim/adapter/page_list.h"
#include "sim/pci/firmware/commands.h"
#include "sim/pci/layout/gdma_commands.h"

namespace mana::sim::pci {

// The page lists from which the driver makes rings and MRs. It must outlive what is made of them.
class DmaRegions {
 public:
  // 32 GiB in small pages, for which the lists take 64 MiB.
  static constexpr uint64_t kMaxPages = 8 << 20;

  struct Range {
    std::shared_ptr<Memory> memory;
    uint64_t address;
    uint64_t length;
  };

  DmaRegions(std::shared_ptr<Memory> bus, Commands& commands);

  // These refuse a region that does not exist or still lacks pages.
  Range range(uint64_t handle) const;
  RingBuffer ring(uint64_t handle) const;
  RingBuffer ring(uint64_t handle, uint32_t size_bytes) const;  // at the region's start
  // What was made of a region owns it from then on, and its handle is gone.
  void hand_over(uint64_t handle) { regions_.erase(handle); }

 private:
  struct Region;

  Handle create(const CreateDmaRegion& request, Call& call);
  void add_pages(const AddPages& request, Call& call);
  void destroy(const DestroyDmaRegion& request);
  const std::shared_ptr<Region>& find(uint64_t handle) const;

  std::shared_ptr<Memory> bus_;
  uint64_t pages_in_use_ = 0;
  uint64_t last_handle_ = 0;
  std::map<uint64_t, std::shared_ptr<Region>> regions_;
};

}  // namespace mana::sim::pci
