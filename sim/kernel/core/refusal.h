// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How a command fails. Unwinding undoes whatever it had built, so no handler cleans up by hand.
#pragma once

#include <fmt/format.h>

#include <string>
#include <utility>

namespace mana::sim::kernel {

struct CommandError {
  int error;
  std::string reason;  // for the trace
};

[[noreturn]] void throw_error(int error, std::string reason);

template <class... Args>
[[noreturn]] void refuse(int error, fmt::format_string<Args...> format, Args&&... arguments) {
  throw_error(error, fmt::format(format, std::forward<Args>(arguments)...));
}

}  // namespace mana::sim::kernel
