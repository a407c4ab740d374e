// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Owning pointers on libc's heap, since the provider does not link libstdc++. Allocation gives
// null when memory runs out.
#pragma once

#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

namespace mana {

struct Dispose {
  template <class T>
  void operator()(T* object) const {
    std::destroy_at(object);
    std::free(object);
  }
};

template <class T>
using Owned = std::unique_ptr<T, Dispose>;

template <class T, class... Args>
Owned<T> make_owned(Args&&... args) {
  void* memory = std::aligned_alloc(alignof(T), sizeof(T));
  return Owned<T>(memory ? new (memory) T(std::forward<Args>(args)...) : nullptr);
}

template <class T>
using OwnedArray = std::unique_ptr<T[], Dispose>;

template <class T>
OwnedArray<T> make_zeroed_array(size_t count) {
  static_assert(std::is_trivially_destructible_v<T>);
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a pointer
  return OwnedArray<T>(static_cast<T*>(std::calloc(count, sizeof(T))));
}

}  // namespace mana
