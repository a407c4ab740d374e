// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-sim/values.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>

namespace mana::sim::host {
namespace {

template <class Number, class... Format>
std::optional<Number> parse_whole(std::string_view text, Format... format) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, format...);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

bool strip_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

// Written so that NaN fails.
std::optional<double> parse_up_to(std::string_view text, double limit) {
  const std::optional<double> value = parse_whole<double>(text);
  return value && *value >= 0 && *value <= limit ? value : std::nullopt;
}

}  // namespace

std::optional<std::string> parse_fabric_name(std::string_view text) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  if (text.empty() || text.size() > 64 || !std::ranges::all_of(text, is_allowed)) {
    return std::nullopt;
  }
  return std::string(text);
}

std::optional<uint64_t> parse_number(std::string_view text) {
  return text.starts_with("0x") ? parse_whole<uint64_t>(text.substr(2), 16)
                                : parse_whole<uint64_t>(text);
}

std::optional<uint32_t> parse_number32(std::string_view text) {
  const std::optional<uint64_t> value = parse_number(text);
  if (!value || *value > std::numeric_limits<uint32_t>::max()) return std::nullopt;
  return static_cast<uint32_t>(*value);
}

std::optional<uint32_t> parse_clock_divisor(std::string_view text) {
  constexpr uint32_t kLargest = 1000;
  const std::optional<uint32_t> divisor = parse_number32(text);
  return divisor >= 1u && divisor <= kLargest ? divisor : std::nullopt;
}

std::optional<uint64_t> parse_bytes(std::string_view text) {
  const int shift = strip_suffix(text, "K")   ? 10
                    : strip_suffix(text, "M") ? 20
                    : strip_suffix(text, "G") ? 30
                                              : 0;
  const std::optional<uint64_t> count = parse_number(text);
  if (!count || *count > std::numeric_limits<uint64_t>::max() >> shift) return std::nullopt;
  return *count << shift;
}

std::optional<double> parse_probability(std::string_view text) {
  const double certain = strip_suffix(text, "%") ? 100 : 1;
  const std::optional<double> value = parse_up_to(text, certain);
  return value ? std::optional(*value / certain) : std::nullopt;
}

std::optional<std::chrono::nanoseconds> parse_delay(std::string_view text) {
  constexpr double kLongestNs = 60e9;
  constexpr std::array<std::pair<std::string_view, double>, 4> kUnits{
      {{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}}};
  if (text == "0") return std::chrono::nanoseconds(0);
  for (const auto& [suffix, unit_ns] : kUnits) {
    if (!strip_suffix(text, suffix)) continue;
    const std::optional<double> count = parse_up_to(text, kLongestNs / unit_ns);
    if (count) return std::chrono::nanoseconds(std::llround(*count * unit_ns));
    break;
  }
  return std::nullopt;
}

}  // namespace mana::sim::host
