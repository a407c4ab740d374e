// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Defining functions that stand in front of libc's.
#pragma once

#include <dlfcn.h>

#include <atomic>
#include <cerrno>

namespace mana::sim::host {

// The definition that a hook hides: libc's, or that of another interposer.
template <class Function>
class Next {
 public:
  constexpr explicit Next(const char* name) : name_(name) {}

  Function* get() {
    Function* function = function_.load(std::memory_order_relaxed);
    if (!function) {
      function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_));
      function_.store(function, std::memory_order_relaxed);
    }
    return function;
  }

  template <class... Arguments>
  auto operator()(Arguments... arguments) {
    return get()(arguments...);
  }

 private:
  const char* name_;
  std::atomic<Function*> function_ = nullptr;
};

// The C convention for failure.
inline int fail_with(int error) {
  errno = error;
  return -1;
}

}  // namespace mana::sim::host

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists.

// Begins the definition of hook_NAME, exported as NAME. The separate name avoids the inline
// wrappers and exception specifications in libc's headers.
#define MANA_EXPORT(Result, name, parameters)                                         \
  extern "C" [[gnu::visibility("default")]] Result hook_##name parameters asm(#name); \
  Result hook_##name parameters

// The same, and defines next_NAME. That is looked up at load time, because dlsym() must not run in
// a signal handler, and on demand for callers that come earlier still.
#define MANA_HOOK(Result, name, parameters)                    \
  static constinit Next<Result parameters> next_##name{#name}; \
  [[gnu::constructor]] static void find_##name() {             \
    next_##name.get();                                         \
  }                                                            \
  MANA_EXPORT(Result, name, parameters)

// Exports a hook under another of its names, such as that for large files.
#define MANA_ALIAS(other, name)            \
  extern "C" [[gnu::visibility("default"), \
               gnu::alias(#name)]] decltype(hook_##name) hook_##other asm(#other)

// NOLINTEND(bugprone-macro-parentheses)
