// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// libibverbs' symbols by name. The shared library asks the loader, and the static one has a table.
#pragma once

namespace mana::kernel {

// Gives null if libibverbs has no such symbol.
void* find_symbol(const char* name);

// For messages.
const char* libibverbs_path();

}  // namespace mana::kernel
