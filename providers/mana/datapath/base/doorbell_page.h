// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstddef>
#include <cstdint>

#include "gdma/doorbell.h"
#include "providers/mana/datapath/base/cpu.h"

namespace mana {

class DoorbellPage {
 public:
  explicit DoorbellPage(void* page) : page_(static_cast<std::byte*>(page)) {}

  // The adapter sees all earlier stores first. The flush keeps the store from lingering in, or
  // merging with the next one in, the CPU's write-combining buffer. All the queues of a context
  // ring at the same few addresses, under no common lock, so the store is atomic.
  MANA_INLINE void ring(uint32_t offset, uint64_t value) const {
    cpu::order_writes_to_device();
    __atomic_store_n(reinterpret_cast<volatile uint64_t*>(page_ + offset), value, __ATOMIC_RELAXED);
    cpu::flush_write_combining();
  }

 private:
  std::byte* page_;
};

}  // namespace mana
