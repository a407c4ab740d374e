// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "sim/daemon/host/fabric_directory.h"
#include "sim/protocol/control.h"

namespace mana::sim::host {

// Made by whoever starts the daemon, which can therefore connect at once.
struct DaemonSockets {
  Descriptor programs;
  Descriptor control;
};

// For any process that serves the adapter model. The descriptor becomes readable in place of
// SIGTERM, SIGINT or SIGHUP ending the process.
Descriptor catch_termination();
void ask_for_prompt_scheduling();

// Serves a fabric until its last client has left, it is asked to stop, or SIGTERM arrives; then
// removes the directory, whose lock the caller holds. One client must already have connected.
void serve_fabric(const FabricDirectory& directory, DaemonSockets sockets,
                  const FabricOptions& options);

}  // namespace mana::sim::host
