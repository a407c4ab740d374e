// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <string>
#include <vector>

#include "sim/protocol/control.h"
#include "tools/mana-sim/environment.h"
#include "tools/mana-sim/watch.h"

namespace mana::sim::host {

// Exit statuses of `run` for a command that cannot be started, as env(1) has them.
inline constexpr int kExitCannotExecute = 126;
inline constexpr int kExitNotFound = 127;

struct RunOptions {
  std::string fabric;
  FabricOptions fabric_options;
  Provider provider = Provider::kOurs;
  WatchOptions watch;
  std::vector<std::string> command;
};

// Runs the command in the fabric, prints what the daemon reports, and returns the exit status.
int run(const RunOptions& options);

}  // namespace mana::sim::host
