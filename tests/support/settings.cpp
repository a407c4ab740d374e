// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/settings.h"

#include <fmt/format.h>

#include <charconv>
#include <cstdlib>
#include <stdexcept>
#include <string_view>

namespace mana::test {

uint64_t numeric_setting(const char* name, uint64_t if_unset, uint64_t most) {
  const char* setting = std::getenv(name);
  if (!setting) return if_unset;
  const std::string_view text(setting);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value > most)
    throw std::runtime_error(fmt::format("{}={} is not a number from 0 to {}", name, text, most));
  return value;
}

}  // namespace mana::test
