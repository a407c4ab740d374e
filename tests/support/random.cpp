// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/random.h"

#include <fmt/format.h>

#include "tests/support/settings.h"

namespace mana::test {

uint64_t announced_seed() {
  const uint64_t seed = numeric_setting("MANA_TEST_SEED", 1, UINT64_MAX);
  fmt::print("MANA_TEST_SEED={}\n", seed);
  return seed;
}

uint64_t Random::next() {
  uint64_t value = state_ += 0x9e37'79b9'7f4a'7c15;
  value = (value ^ (value >> 30)) * 0xbf58'476d'1ce4'e5b9;
  value = (value ^ (value >> 27)) * 0x94d0'49bb'1331'11eb;
  return value ^ (value >> 31);
}

}  // namespace mana::test
