// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

namespace mana::sim::host {

// libibverbs only warns when it cannot load the provider it was given, and goes on to the
// system's. Returns true, after saying so on stderr, if that has happened.
bool is_wrong_provider_loaded();

}  // namespace mana::sim::host
