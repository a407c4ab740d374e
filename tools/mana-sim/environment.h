// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The environment that puts a command under the simulator.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sim/daemon/host/fabric_directory.h"

namespace mana::sim::host {

// The default of --fabric. A run sets it, so that its command can use `status` and `inject`.
inline constexpr char kFabricVariable[] = "MANA_SIM_FABRIC";

enum class Provider { kOurs, kSystem };

// The directory with our libraries, found from where this program is. Throws if one is missing.
std::string find_libraries(Provider provider);

struct Surroundings {
  std::string_view fabric;
  const FabricDirectory& directory;
  uint64_t run_number;
  std::string_view libraries;
  Provider provider;
};

// Changes this process's own environment, for its children to inherit.
void export_surroundings(const Surroundings& surroundings);

}  // namespace mana::sim::host
