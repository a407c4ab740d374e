// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What differs between CPUs: ordering against the adapter, and waiting for a lock.
#pragma once

#include <cstddef>
#include <cstdint>

// For the steps of a hot loop, whose constant arguments must fold away at every optimisation level.
#define MANA_INLINE __attribute__((always_inline)) inline
#define MANA_INLINE_LAMBDA __attribute__((always_inline))
#define MANA_LIKELY(condition) __builtin_expect(bool(condition), true)
#define MANA_UNLIKELY(condition) __builtin_expect(bool(condition), false)

// For claims about cache lines: asserts that a member ends within the first `bytes` of its class.
// The compilers define offsetof for classes with bases too.
// clang-format off
#define MANA_ASSERT_ENDS_BY(Class, member, bytes)                                         \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Winvalid-offsetof\"") \
  static_assert(offsetof(Class, member) + sizeof(member) <= (bytes));                     \
  _Pragma("GCC diagnostic pop")
// clang-format on

namespace mana::cpu {

inline constexpr size_t kCacheLineBytes = 64;

// Keeps the compiler from turning a short loop of stores into a call of memset.
MANA_INLINE void keep_loop() {
  asm volatile("");
}

// On x86-64, coherent memory is already ordered for loads and for stores, and only the compiler
// must be held. On arm64 the adapter is in the outer shareable domain, which C++ fences leave out.
#if defined(__x86_64__)
#define MANA_INSTRUCTION(x86_64, arm64) asm volatile(x86_64 ::: "memory")
#elif defined(__aarch64__)
#define MANA_INSTRUCTION(x86_64, arm64) asm volatile(arm64 ::: "memory")
#else
#error "Azure offers MANA on x86-64 and arm64 only"
#endif

MANA_INLINE void order_writes_to_device() {
  MANA_INSTRUCTION("", "dmb oshst");
}
MANA_INLINE void order_reads_from_device() {
  MANA_INSTRUCTION("", "dmb oshld");
}
MANA_INLINE void flush_write_combining() {
  MANA_INSTRUCTION("sfence", "dsb st");
}
MANA_INLINE void relax() {
  MANA_INSTRUCTION("pause", "yield");
}

}  // namespace mana::cpu
