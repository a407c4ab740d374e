// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Watches, and can refuse, the memory that libibverbs and the provider ask libc for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

#include "tests/rig/interpose.h"

namespace mana::test {

// One at a time. Leaks on the heap are left to LeakSanitizer.
class ResourceWatch final : MappingWatcher {
 public:
  ResourceWatch();
  ~ResourceWatch();

  // Calls of the allocators, mmap() and madvise(MADV_DONTFORK), refused ones included.
  uint64_t requests() const { return requests_; }
  // Refuses the nth of them from now; 1 is the next.
  void refuse(uint64_t nth) { refused_request_ = requests_ + nth; }
  bool refused_libibverbs() const { return refused_libibverbs_; }
  size_t live_mappings() const { return mappings_.size(); }

  bool grants(const void* caller);

 private:
  bool may_map(const void* caller) override { return grants(caller); }
  void mapped(const void* caller, void* start, size_t size_bytes) override;
  void unmapped(void* start, size_t size_bytes) override;

  uint64_t requests_ = 0;
  uint64_t refused_request_ = 0;
  bool refused_libibverbs_ = false;
  std::map<void*, size_t> mappings_;
};

}  // namespace mana::test
