// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <infiniband/manadv.h>

#include "providers/mana/verbs/memory/domain_pages.h"

namespace mana {

// A ring that comes from the application's allocators, if it has set any.
class QueueMemory {
 public:
  explicit QueueMemory(const manadv_ctx_allocators& allocators = {}) : allocators_(allocators) {}
  ~QueueMemory() {
    if (external() && !bytes_.empty()) allocators_.free(bytes_.data(), allocators_.data);
  }

  bool external() const { return allocators_.alloc && allocators_.free; }
  std::span<std::byte> bytes() const { return bytes_; }

  // Once only. Gives 0 or an errno. Only a CQ can do without the allocators, and then uses those
  // of its parent domain, if any.
  int allocate(size_t size_bytes, Pd* domain = nullptr) {
    if (!external()) {
      if (const int error = pages_.allocate(domain, DomainPages::Resource::kCq, size_bytes)) {
        return error;
      }
    }
    void* start =
        external() ? allocators_.alloc(size_bytes, allocators_.data) : pages_.bytes().data();
    if (!start) return ENOMEM;
    bytes_ = {static_cast<std::byte*>(start), size_bytes};
    return 0;
  }

 private:
  manadv_ctx_allocators allocators_;
  DomainPages pages_;
  std::span<std::byte> bytes_;
};

}  // namespace mana
