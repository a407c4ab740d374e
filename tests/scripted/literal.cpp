// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/scripted/literal.h"

#include <fmt/format.h>

#include <charconv>

namespace mana::test {
namespace {

void parse_hex(std::string_view text, void* into) {
  auto* byte = static_cast<uint8_t*>(into);
  for (size_t i = 0; i < text.size(); i += 2) {
    i += text[i] == ' ';
    std::from_chars(&text[i], &text[i] + 2, *byte++, 16);
  }
}

}  // namespace

std::string hex(const void* start, size_t size_bytes) {
  const auto* bytes = static_cast<const uint8_t*>(start);
  std::string text;
  for (size_t i = 0; i < size_bytes; ++i)
    text += fmt::format("{}{:02x}", i && i % 4 == 0 ? " " : "", bytes[i]);
  return text;
}

std::string hex(const WorkRing& ring, uint32_t start, uint32_t size_bytes) {
  return hex(ring.bytes(start, size_bytes).data(), size_bytes);
}

void push_literal(CqRing& ring, std::string_view first_bytes, std::string_view trailer) {
  gdma::Cqe& cqe = ring.next() = {};
  parse_hex(first_bytes, &cqe);
  parse_hex(trailer, &cqe.trailer);
  ring.skip();
}

}  // namespace mana::test
