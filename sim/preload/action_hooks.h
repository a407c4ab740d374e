// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

namespace mana::sim::host {

// Installs the doorbell trap. From then on, the program's own action for SIGSEGV is kept behind it.
void take_over_faults();

}  // namespace mana::sim::host
