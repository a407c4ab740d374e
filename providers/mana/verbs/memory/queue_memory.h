// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <infiniband/manadv.h>

#include "providers/mana/kernel/pages.h"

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

  // Once only. Gives 0 or an errno.
  int allocate(size_t size_bytes) {
    if (!external()) {
      if (const int error = pages_.allocate(size_bytes)) return error;
    }
    void* start =
        external() ? allocators_.alloc(size_bytes, allocators_.data) : pages_.bytes().data();
    if (!start) return ENOMEM;
    bytes_ = {static_cast<std::byte*>(start), size_bytes};
    return 0;
  }

 private:
  manadv_ctx_allocators allocators_;
  kernel::Pages pages_;
  std::span<std::byte> bytes_;
};

}  // namespace mana
