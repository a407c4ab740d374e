// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>

namespace mana::test {

// The value of an environment variable. Throws unless it is a decimal number up to `most`.
uint64_t numeric_setting(const char* name, uint64_t if_unset, uint64_t most);

}  // namespace mana::test
