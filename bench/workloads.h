// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "bench/stage.h"

namespace mana::bench {

// A count of operations must be a multiple of this, so that every list and every round over the
// QPs is whole.
inline constexpr uint32_t kOperationStep = 1024;

struct Workload {
  using Run = void (*)(Stage& stage, uint32_t operations);

  std::string_view name;
  std::string_view group;  // tells scripts/bench what to measure and where to show it
  std::string_view description;
  Run classic;
  Run builder;  // null if the workload has no such form
  Shape shape = {};
};

std::span<const Workload> workloads();

}  // namespace mana::bench
