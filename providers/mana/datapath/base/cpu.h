// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What differs between CPUs: ordering against the adapter, and waiting for a lock.
#pragma once

#include <cstddef>
#include <cstdint>

// For the steps of a hot loop, whose constant arguments must fold away at every optimisation level.
#define MANA_INLINE __attribute__((always_inline)) inline
#define MANA_INLINE_LAMBDA __attribute__((always_inline))

// Asserts that the members from `first` to `last` of a class that is aligned to a cache line lie in
// no more than `lines` of them. The compilers define offsetof for classes with bases too.
// clang-format off
#define MANA_ASSERT_CACHE_LINES(Class, first, last, lines)                                   \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Winvalid-offsetof\"")    \
  static_assert((offsetof(Class, last) + sizeof(last) - 1) / ::mana::cpu::kCacheLineBytes -  \
                offsetof(Class, first) / ::mana::cpu::kCacheLineBytes < (lines));            \
  _Pragma("GCC diagnostic pop")
// clang-format on

namespace mana::cpu {

inline constexpr size_t kCacheLineBytes = 64;

// Keeps the compiler from turning a short loop of stores into a call of memset.
MANA_INLINE void keep_loop() {
  asm volatile("");
}

#if defined(__x86_64__)

// Coherent memory is already ordered for loads and for stores; only the compiler must be held.
MANA_INLINE void order_writes_to_device() {
  asm volatile("" ::: "memory");
}
MANA_INLINE void order_reads_from_device() {
  asm volatile("" ::: "memory");
}
MANA_INLINE void flush_write_combining() {
  asm volatile("sfence" ::: "memory");
}
MANA_INLINE void relax() {
  asm volatile("pause");
}

#elif defined(__aarch64__)

// The adapter is in the outer shareable domain, which the C++ fences do not cover.
MANA_INLINE void order_writes_to_device() {
  asm volatile("dmb oshst" ::: "memory");
}
MANA_INLINE void order_reads_from_device() {
  asm volatile("dmb oshld" ::: "memory");
}
MANA_INLINE void flush_write_combining() {
  asm volatile("dsb st" ::: "memory");
}
MANA_INLINE void relax() {
  asm volatile("yield");
}

#else
#error "Azure offers MANA on x86-64 and arm64 only"
#endif

}  // namespace mana::cpu
