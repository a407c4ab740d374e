// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How a command fails. Unwinding undoes whatever it had built, so no handler cleans up by hand.
#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

namespace mana::sim::kernel {

struct CommandError {
  int error;
  std::string reason;  // for the trace
};

[[noreturn]] void throw_error(int error, fmt::string_view format, fmt::format_args arguments);

template <class... Args>
[[noreturn]] void refuse(int error, fmt::format_string<Args...> format, Args&&... arguments) {
  throw_error(error, format, fmt::make_format_args(arguments...));
}

}  // namespace mana::sim::kernel
