// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What can be found out without sending a packet.
#pragma once

#include "tools/mana-check/base/handles.h"
#include "tools/mana-check/base/options.h"
#include "tools/mana-check/base/report.h"

namespace mana::check {

// Null, with errno 0, if libibverbs does not list it.
Context open_device(const std::string& name);

// Fills in the host, the devices, and why any device is unusable.
void survey(Report& report, const Options& options);

// The two ends of a test between hosts.
struct Addresses {
  ibv_gid own;
  ibv_gid peer;
};

// Sets the report's route, or adds the problem that stands in the way. Gives the route's device.
const Device* choose_route(Report& report, const Options& options,
                           const std::optional<Addresses>& addresses);

}  // namespace mana::check
