// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <string>
#include <vector>

namespace mana::sim::host {

// Every doorbell is a SIGSEGV, at which gdb would stop. If the command is gdb, adds the options
// that make it stop at real faults only.
std::vector<std::string> prepare_if_debugger(std::vector<std::string> command);

}  // namespace mana::sim::host
