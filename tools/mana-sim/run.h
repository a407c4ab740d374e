// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/protocol/control.h"
#include "tools/mana-sim/environment.h"

namespace mana::sim::host {

// Exit statuses of `run` that are not the command's. The last three are those of env(1).
inline constexpr int kExitStrict = 123;
inline constexpr int kExitRunFailed = 125;
inline constexpr int kExitCannotExecute = 126;
inline constexpr int kExitNotFound = 127;

struct RunOptions {
  std::string fabric;
  FabricOptions fabric_options;
  Provider provider = Provider::kOurs;
  bool strict = false;
  bool trace = false;
  std::optional<std::string> capture_path;
  std::vector<std::string> command;
};

// Runs the command in the fabric, prints what the daemon reports, and returns the exit status.
int run(const RunOptions& options);

}  // namespace mana::sim::host
