// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Whatever reaches the socket of a software UD QP.
#include <vector>

#include "providers/mana/soft/datagram_format.h"
#include "tests/fuzz/input.h"

namespace mana::test {
namespace {

using namespace datagram;

uint32_t draw_qp_number(Input& input) {
  return qp_number_for(kFirstPort + input.below(kPorts), input.take<uint16_t>());
}

// Only one sequence of bytes stands for each header, so no bit of an accepted one goes unchecked.
std::optional<Header> parse_strictly(std::span<const std::byte> bytes, uint16_t port) {
  const std::optional<Header> header = parse(bytes, port);
  if (!header) return header;
  require(bytes.size() >= kHeaderBytes && bytes.size() - kHeaderBytes <= kMaxPayloadBytes,
          "a datagram of an impossible size was accepted");
  require(port >= kFirstPort && port < kFirstPort + kPorts && port_of(header->source_qp) == port,
          "an answer would go to a port that the datagram did not come from");
  std::array<std::byte, kHeaderBytes> again;
  write_header(*header, again);
  require(std::ranges::equal(again, bytes.first(kHeaderBytes)), "a changed bit went unnoticed");
  return header;
}

void spoil_a_datagram(Input& input) {
  Header header{draw_qp_number(input), draw_qp_number(input), input.take<uint32_t>(),
                input.take<uint8_t>()};
  if (input.one_in(2)) header.immediate = input.take<uint32_t>();
  const uint16_t port = *port_of(header.source_qp);
  std::vector<std::byte> bytes(kHeaderBytes + input.pick<size_t>({0, 1, kMaxPayloadBytes}));
  write_header(header, std::span(bytes).first<kHeaderBytes>());
  require(parse_strictly(bytes, port) == header, "an honest datagram was refused or misread");

  for (uint32_t left = input.below(3); left != 0; --left) {
    bytes[input.below(kHeaderBytes)] ^= input.take<std::byte>();
  }
  bytes.resize(input.around<uint16_t>(bytes.size(), 4));
  bytes.shrink_to_fit();  // so that a sanitizer sees a read past the end
  parse_strictly(bytes, input.around(port, 4));
}

void check_a_grh(Input& input) {
  auto route = input.take<Route>();
  if (input.one_in(2)) {
    constexpr std::array<uint8_t, 12> kMapped{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    std::ranges::copy(kMapped, route.source.raw);
  }
  Grh grh = grh_of(route, input.below(kMaxPayloadBytes + 1));
  if (!is_ipv4(route.source)) return;
  std::ranges::copy(std::as_bytes(input.bytes(20)), grh.begin());
  require(service_level_of(grh) == kIpv4ServiceLevel, "unused bytes hid an IPv4 header");
}

}  // namespace

void fuzz(Input& input) {
  spoil_a_datagram(input);
  check_a_grh(input);
  const auto port = input.take<uint16_t>();
  parse_strictly(std::as_bytes(input.bytes(2 * kMaxPayloadBytes)), port);
}

}  // namespace mana::test
