// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What the lifetimes of all verbs objects have in common.
#pragma once

#include <atomic>
#include <cerrno>
#include <cstdint>

#include "providers/mana/datapath/base/heap.h"
#include "providers/mana/kernel/log.h"

namespace mana {

using kernel::checked;
using kernel::refuse;

// The whole of a create verb. `open` gives 0 or an errno, and makes the kernel's object last; the
// destructor undoes the rest. errno is set after that, so that it names the first cause.
template <class T, class Open, class... Args>
T* create(ibv_context* context, Open open, Args&&... args) {
  Owned<T> object = make_owned<T>(std::forward<Args>(args)...);
  const int error = object ? open(*object) : refuse(context, ENOMEM, "no memory for an object");
  if (error == 0) return object.release();
  object.reset();
  errno = error;
  return nullptr;
}

// The end of a destroy verb: the object survives unless `error` is 0.
template <class T>
int dispose_unless(int error, T& object) {
  if (error == 0) Dispose{}(&object);
  return error;
}

// A base of objects that cannot be destroyed while others use them.
class Shared {
 public:
  bool in_use() const { return users_.load(std::memory_order_acquire) != 0; }

 private:
  template <class>
  friend class Use;

  std::atomic<uint32_t> users_{0};
};

// Counts as a user of the object, if there is one.
template <class T>
class Use {
 public:
  explicit Use(T* object) : object_(object) {
    if (object_) object_->users_.fetch_add(1, std::memory_order_relaxed);
  }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() {
    if (object_) object_->users_.fetch_sub(1, std::memory_order_release);
  }

  explicit operator bool() const { return object_; }
  T* get() const { return object_; }
  T& operator*() const { return *object_; }
  T* operator->() const { return object_; }

 private:
  T* object_;
};

}  // namespace mana
