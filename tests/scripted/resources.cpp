// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A sanitizer allocates while it starts, so this file is built without one.
#include "tests/scripted/resources.h"

#include <infiniband/manadv.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdlib>

namespace mana::test {
namespace {

constinit ResourceWatch* active_watch = nullptr;

const void* library_of(const void* address) {
  dl_find_object object{};
  return _dl_find_object(const_cast<void*>(address), &object) == 0 ? object.dlfo_map_start
                                                                   : nullptr;
}

bool is_in_libibverbs(const void* caller) {
  return library_of(caller) == library_of(reinterpret_cast<const void*>(ibv_open_device));
}

bool is_watched(const void* caller) {
  return is_in_libibverbs(caller) ||
         library_of(caller) == library_of(reinterpret_cast<const void*>(manadv_init_obj));
}

bool refused(const void* caller) {
  if (!active_watch || active_watch->grants(caller)) return false;
  errno = ENOMEM;
  return true;
}

}  // namespace

ResourceWatch::ResourceWatch() {
  active_watch = this;
  set_mapping_watcher(this);
}

ResourceWatch::~ResourceWatch() {
  set_mapping_watcher(nullptr);
  active_watch = nullptr;
}

bool ResourceWatch::grants(const void* caller) {
  if (!is_watched(caller) || ++requests_ != refused_request_) return true;
  refused_libibverbs_ = is_in_libibverbs(caller);
  return false;
}

void ResourceWatch::mapped(const void* caller, void* start, size_t size_bytes) {
  if (is_watched(caller)) mappings_[start] = size_bytes;
}

void ResourceWatch::unmapped(void* start, size_t size_bytes) {
  const auto found = mappings_.find(start);
  if (found != mappings_.end() && size_bytes >= found->second) mappings_.erase(found);
}

extern "C" {

// LeakSanitizer excuses the dynamic loader by malloc's caller, which the wrappers below hide.
const char* __lsan_default_suppressions() {
  return "leak:ld-linux\n";
}

void* malloc(size_t size_bytes) noexcept {
  return refused(__builtin_return_address(0)) ? nullptr : MANA_NEXT(malloc)(size_bytes);
}

void* calloc(size_t count, size_t size_bytes) noexcept {
  return refused(__builtin_return_address(0)) ? nullptr : MANA_NEXT(calloc)(count, size_bytes);
}

void* aligned_alloc(size_t alignment, size_t size_bytes) noexcept {
  if (refused(__builtin_return_address(0))) return nullptr;
  return MANA_NEXT(aligned_alloc)(alignment, size_bytes);
}

int posix_memalign(void** memory, size_t alignment, size_t size_bytes) noexcept {
  if (refused(__builtin_return_address(0))) return ENOMEM;
  return MANA_NEXT(posix_memalign)(memory, alignment, size_bytes);
}

int madvise(void* start, size_t size_bytes, int advice) noexcept {
  if (advice == MADV_DONTFORK && refused(__builtin_return_address(0))) return -1;
  return MANA_NEXT(madvise)(start, size_bytes, advice);
}

}  // extern "C"
}  // namespace mana::test
