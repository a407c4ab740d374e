// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/soft/datagram_format.h"

#include <netinet/in.h>
#include <netinet/ip.h>

#include <bit>
#include <cstring>

namespace mana::datagram {
namespace {

// A header is five big-endian words. The first and the last are whole.
enum Word { kMagicWord, kDestinationWord, kSourceWord, kQkeyWord, kImmediateWord, kWords };
using Words = std::array<__be32, kWords>;
static_assert(sizeof(Words) == kHeaderBytes);

constexpr uint32_t kMagic = 0x4d55'4431;  // "MUD1", of which the digit is the version
using QpNumber = gdma::Field<0, 24>;
using Flags = gdma::Field<24, 8>;         // beside the destination
using TrafficClass = gdma::Field<24, 8>;  // beside the source
constexpr uint32_t kHasImmediate = 1;

// The socket is not asked what was left of the real one.
constexpr uint8_t kHopLimit = 64;
constexpr size_t kUdpHeaderBytes = 8;

// It is 0 for a header that holds its checksum already.
uint16_t checksum_of(const iphdr& header) {
  uint32_t sum = 0;
  for (const uint16_t word : std::bit_cast<std::array<uint16_t, sizeof header / 2>>(header)) {
    sum += word;
    sum = (sum & 0xffff) + (sum >> 16);
  }
  return ~sum;
}

iphdr ipv4_header_of(const Route& route, size_t udp_bytes) {
  iphdr header{.ihl = sizeof header / 4,
               .version = 4,
               .tos = route.traffic_class,
               .tot_len = htobe16(sizeof header + udp_bytes),
               .ttl = kHopLimit,
               .protocol = IPPROTO_UDP};
  std::memcpy(&header.saddr, &route.source.raw[12], sizeof header.saddr);
  std::memcpy(&header.daddr, &route.destination.raw[12], sizeof header.daddr);
  header.check = checksum_of(header);
  return header;
}

}  // namespace

uint32_t qp_number_for(uint16_t port, uint32_t tag) {
  using namespace qp_number;
  return Kind::put(kSoftware) | PortOffset::put(port - kFirstPort) | Tag::put(tag);
}

std::optional<uint16_t> port_of(uint32_t qp_num) {
  const auto port = uint16_t(kFirstPort + qp_number::PortOffset::get(qp_num));
  if (qp_number_for(port, qp_number::Tag::get(qp_num)) != qp_num) return std::nullopt;
  return port;
}

void write_header(const Header& header, std::span<std::byte, kHeaderBytes> to) {
  const Words words{
      htobe32(kMagic),
      htobe32(QpNumber::put(header.dest_qp) | Flags::put(header.immediate ? kHasImmediate : 0)),
      htobe32(QpNumber::put(header.source_qp) | TrafficClass::put(header.traffic_class)),
      htobe32(header.qkey), header.immediate.value_or(0)};
  std::memcpy(to.data(), words.data(), sizeof words);
}

std::optional<Header> parse(std::span<const std::byte> datagram, uint16_t source_port) {
  if (datagram.size() < kHeaderBytes || datagram.size() > kHeaderBytes + kMaxPayloadBytes) {
    return std::nullopt;
  }
  Words words;
  std::memcpy(words.data(), datagram.data(), sizeof words);
  const uint32_t destination = be32toh(words[kDestinationWord]);
  const uint32_t source = be32toh(words[kSourceWord]);
  Header header{.dest_qp = QpNumber::get(destination),
                .source_qp = QpNumber::get(source),
                .qkey = be32toh(words[kQkeyWord]),
                .traffic_class = uint8_t(TrafficClass::get(source))};
  if (Flags::get(destination) == kHasImmediate) {
    header.immediate = words[kImmediateWord];
  } else if (Flags::get(destination) != 0 || words[kImmediateWord] != 0) {
    return std::nullopt;
  }
  const bool valid = be32toh(words[kMagicWord]) == kMagic && port_of(header.dest_qp) &&
                     port_of(header.source_qp) == source_port;
  return valid ? std::optional(header) : std::nullopt;
}

bool is_ipv4(const ibv_gid& gid) {
  const auto address = std::bit_cast<in6_addr>(gid);
  return IN6_IS_ADDR_V4MAPPED(&address);
}

Grh grh_of(const Route& route, size_t payload_bytes) {
  const size_t udp_bytes = kUdpHeaderBytes + kHeaderBytes + payload_bytes;
  if (!is_ipv4(route.source)) {
    return std::bit_cast<Grh>(
        ibv_grh{.version_tclass_flow = htobe32(6u << 28 | uint32_t{route.traffic_class} << 20),
                .paylen = htobe16(udp_bytes),
                .next_hdr = IPPROTO_UDP,
                .hop_limit = kHopLimit,
                .sgid = route.source,
                .dgid = route.destination});
  }
  Grh grh{};
  const iphdr header = ipv4_header_of(route, udp_bytes);
  std::memcpy(&grh[grh.size() - sizeof header], &header, sizeof header);
  return grh;
}

// As in libibverbs, the checksum decides if both halves look like the start of a header.
uint8_t service_level_of(const Grh& grh) {
  iphdr header;
  std::memcpy(&header, &grh[grh.size() - sizeof header], sizeof header);
  const bool may_be_ipv6 = (grh[0] >> 4) == std::byte{6};
  const bool ipv4 = header.version == 4 && (!may_be_ipv6 || checksum_of(header) == 0);
  return ipv4 ? kIpv4ServiceLevel : 0;
}

}  // namespace mana::datagram
