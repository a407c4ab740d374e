// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <dlfcn.h>

#include <cstddef>

// The definition that a function of this program hides: libc's, or a sanitizer's.
#define MANA_NEXT(name)                                                                    \
  ([] {                                                                                    \
    static const auto next = reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name)); \
    return next;                                                                           \
  }())

namespace mana::test {

// Lets a test watch mmap() and munmap(), which the rig has already taken over. `caller` is the
// return address.
class MappingWatcher {
 public:
  virtual bool may_map(const void* caller) = 0;
  virtual void mapped(const void* caller, void* start, size_t size_bytes) = 0;
  virtual void unmapped(void* start, size_t size_bytes) = 0;

 protected:
  ~MappingWatcher() = default;
};

void set_mapping_watcher(MappingWatcher* watcher);

}  // namespace mana::test
