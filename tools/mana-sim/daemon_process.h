// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The daemon is this same program, started as `mana-sim daemon DIRECTORY`.
#pragma once

#include "sim/daemon/host/fabric_directory.h"
#include "sim/protocol/control.h"

namespace mana::sim::host {

inline constexpr std::string_view kDaemonCommand = "daemon";
// In the fabric's directory: the daemon's stderr, which is empty unless it crashes.
inline constexpr char kDaemonLog[] = "log";

// Returns the daemon's first connection. `lock` is the directory's, which passes to the daemon.
Descriptor start_daemon(const FabricDirectory& directory, Descriptor lock,
                        const FabricOptions& options);

// The other side of start_daemon().
void become_daemon(const FabricDirectory& directory);

}  // namespace mana::sim::host
