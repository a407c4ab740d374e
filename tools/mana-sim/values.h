// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The values of options. Each parser gives nothing for text that is not of its form.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mana::sim::host {

std::optional<std::string> parse_fabric_name(std::string_view text);
std::optional<uint64_t> parse_number(std::string_view text);  // decimal, or hexadecimal after 0x
std::optional<uint32_t> parse_number32(std::string_view text);
std::optional<uint32_t> parse_clock_divisor(std::string_view text);          // 1 to 1000
std::optional<uint64_t> parse_bytes(std::string_view text);                  // 65536, 64K, 8M, 1G
std::optional<double> parse_probability(std::string_view text);              // 0.02, 2%
std::optional<std::chrono::nanoseconds> parse_delay(std::string_view text);  // 50us, 1.5ms

}  // namespace mana::sim::host
