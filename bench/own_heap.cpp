// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Keeps the harness and the models, which allocate with `new`, out of libc's heap, which then holds
// only what libibverbs and the provider ask for. So the provider's objects lie as they would in an
// application, and the heap's growth is the provider's. Nothing is freed: a run is short.
#include <sys/mman.h>

#include <atomic>
#include <cstddef>
#include <new>

namespace {

constexpr size_t kOwnHeapBytes = size_t{2} << 30;

}  // namespace

void* operator new(size_t size_bytes) {
  constexpr size_t kUnit = __STDCPP_DEFAULT_NEW_ALIGNMENT__;
  static void* const start = mmap(nullptr, kOwnHeapBytes, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  static constinit std::atomic<size_t> used_bytes = 0;
  const size_t offset = used_bytes.fetch_add((size_bytes / kUnit + 1) * kUnit);
  if (start == MAP_FAILED || offset + size_bytes > kOwnHeapBytes) throw std::bad_alloc();
  return static_cast<char*>(start) + offset;
}

void operator delete(void* /*memory*/) noexcept {}

void operator delete(void* /*memory*/, size_t /*size_bytes*/) noexcept {}
