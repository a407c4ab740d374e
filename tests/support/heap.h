// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <malloc.h>

// This is null without a sanitizer.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace mana::test {

// What the process has allocated and not freed. glibc sees nothing of a sanitizer's heap.
inline size_t heap_bytes() {
  if (__sanitizer_get_current_allocated_bytes) return __sanitizer_get_current_allocated_bytes();
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

}  // namespace mana::test
