// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

namespace mana::kernel {

// Whether the process's libibverbs is the release that this build is for. If not, says so on
// standard error. Releases that share a private ABI number, and so load each other's providers,
// still differ in their operation tables and structures.
bool fits_libibverbs();

}  // namespace mana::kernel
