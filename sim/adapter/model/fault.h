// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <utility>

#include "gdma/vendor_error.h"
#include "sim/adapter/commands.h"

namespace mana::sim {

using gdma::VendorError;

// Why a QP must fail.
struct Fault {
  enum class Blame : uint8_t {
    kApplication,  // or its peer, or the network
    kProvider,
    kNobody,  // the program has exited, so the QP just falls silent
  };

  VendorError code;
  std::string why;
  Blame blame = Blame::kApplication;
};
using MaybeFault = std::optional<Fault>;

template <class... Args>
Fault fault(VendorError code, fmt::format_string<Args...> why, Args&&... args) {
  return {code, fmt::format(why, std::forward<Args>(args)...)};
}

template <class... Args>
Fault provider_fault(VendorError code, fmt::format_string<Args...> why, Args&&... args) {
  return {code, fmt::format(why, std::forward<Args>(args)...), Fault::Blame::kProvider};
}

inline Fault unmapped_fault(const Memory& memory, VendorError code, std::string_view what,
                            uint64_t address) {
  return {code,
          fmt::format("{} at or after {:#x} was unmapped or protected while the adapter still "
                      "needed it, and the simulator cannot pin memory",
                      what, address),
          memory.has_exited() ? Fault::Blame::kNobody : Fault::Blame::kApplication};
}

template <class... Args>
Refusal refuse(fmt::format_string<Args...> reason, Args&&... args) {
  return {fmt::format(reason, std::forward<Args>(args)...)};
}

}  // namespace mana::sim
