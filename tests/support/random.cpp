// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/random.h"

#include <fmt/core.h>

#include <charconv>
#include <cstdlib>
#include <stdexcept>
#include <string_view>

namespace mana::test {

uint64_t announced_seed() {
  uint64_t seed = 1;
  if (const char* setting = std::getenv("MANA_TEST_SEED")) {
    const std::string_view text(setting);
    const auto [end, error] = std::from_chars(text.begin(), text.end(), seed);
    if (error != std::errc{} || end != text.end())
      throw std::runtime_error(fmt::format("MANA_TEST_SEED={} is not a decimal number", text));
  }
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
