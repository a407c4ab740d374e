// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/frame.h"

#include <zlib.h>

#include <algorithm>

#include "sim/adapter/opcodes.h"

namespace mana::sim {
namespace {

constexpr size_t kEthernetBytes = 14;
constexpr size_t kIpv4Bytes = 20;
constexpr size_t kIpv6Bytes = 40;
constexpr size_t kUdpBytes = 8;
constexpr size_t kBthBytes = 12;
constexpr size_t kIcrcBytes = 4;
constexpr uint8_t kUdpProtocol = 17;
constexpr uint16_t kRocePort = 4791;

// Fills zeroed bytes in network order.
class FrameWriter {
 public:
  explicit FrameWriter(std::byte* start) : next_(start) {}

  void number(uint64_t value, size_t size_bytes) {
    while (size_bytes-- > 0) *next_++ = std::byte(value >> (8 * size_bytes));
  }
  template <class T, size_t N>
  void bytes(std::span<T, N> from) {
    next_ = std::ranges::copy(std::as_bytes(from), next_).out;
  }

 private:
  std::byte* next_;
};

// The headers between the base transport header and the payload.
struct Extensions {
  explicit Extensions(const Packet& packet) {
    const OperationTraits traits = traits_of(packet.operation);
    datagram = packet.transport == Transport::kUd;
    rdma = traits.first && (traits.family == Family::kWrite || traits.family == Family::kRead);
    ack = traits.is_reply() && (traits.first || traits.last);
    operand = traits.immediate || traits.invalidate;
  }
  size_t size_bytes() const { return 8 * datagram + 16 * rdma + 4 * ack + 4 * operand; }

  bool datagram, rdma, ack, operand;
};

bool is_ipv4(const Route& route) {
  constexpr std::array<uint8_t, 12> kMapped{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(kMapped.begin(), kMapped.end(), route.source_gid.begin());
}

size_t padding_bytes(const Packet& packet) {
  return -packet.payload.size() & 3;
}

size_t datagram_bytes(const Packet& packet) {
  return kUdpBytes + kBthBytes + Extensions(packet).size_bytes() + packet.payload.size() +
         padding_bytes(packet) + kIcrcBytes;
}

void write_ipv4_header(const Packet& packet, std::byte* header) {
  FrameWriter out(header);
  out.number(0x45, 1);
  out.number(packet.route.dscp << 2, 1);
  out.number(kIpv4Bytes + datagram_bytes(packet), 2);
  out.number(0x4000, 4);  // do not fragment
  out.number(packet.route.hop_limit, 1);
  out.number(kUdpProtocol, 1);
  out.number(0, 2);
  out.bytes(std::span(packet.route.source_gid).last<4>());
  out.bytes(std::span(packet.route.dest_gid).last<4>());

  uint32_t sum = 0;
  for (size_t i = 0; i < kIpv4Bytes; i += 2) {
    sum += uint32_t(header[i]) << 8 | uint32_t(header[i + 1]);
  }
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  FrameWriter(header + 10).number(~sum, 2);
}

void write_ipv6_header(const Packet& packet, std::byte* header) {
  FrameWriter out(header);
  out.number(6u << 28 | uint32_t{packet.route.dscp} << 22, 4);
  out.number(datagram_bytes(packet), 2);
  out.number(kUdpProtocol, 1);
  out.number(packet.route.hop_limit, 1);
  out.bytes(std::span(packet.route.source_gid));
  out.bytes(std::span(packet.route.dest_gid));
}

void write_datagram(const Packet& packet, FrameWriter out) {
  out.number(packet.route.udp_source_port, 2);
  out.number(kRocePort, 2);
  out.number(datagram_bytes(packet), 2);
  out.number(0, 2);  // RoCEv2 leaves the UDP checksum out

  out.number(uint8_t(packet.transport) | uint8_t(packet.operation), 1);
  out.number((packet.solicited ? 0x80 : 0) | padding_bytes(packet) << 4, 1);
  out.number(0xffff, 2);  // the default partition
  out.number(packet.dest_qp, 4);
  out.number(packet.ack_request ? 0x80 : 0, 1);
  out.number(packet.psn, 3);

  const Extensions has(packet);
  if (has.datagram) {
    out.number(packet.qkey, 4);
    out.number(packet.source_qp, 4);
  }
  if (has.rdma) {
    out.number(packet.remote_address, 8);
    out.number(packet.rkey, 4);
    out.number(packet.dma_length, 4);
  }
  if (has.ack) {
    out.number(packet.syndrome, 1);
    out.number(packet.msn, 3);
  }
  if (has.operand) out.number(packet.immediate, 4);
  out.bytes(packet.payload);
}

// CRC-32 from the IP header on, with ones for an InfiniBand local route header and for every field
// that a router may change.
uint32_t invariant_crc(std::span<const std::byte> covered, size_t ip_bytes) {
  constexpr size_t kLrhBytes = 8;
  std::array<uint8_t, kLrhBytes + kIpv6Bytes + kUdpBytes + kBthBytes> masked{};
  const size_t header_bytes = ip_bytes + kUdpBytes + kBthBytes;
  std::fill_n(masked.begin(), kLrhBytes, 0xff);
  uint8_t* ip = masked.data() + kLrhBytes;
  std::copy_n(covered.begin(), header_bytes, reinterpret_cast<std::byte*>(ip));
  if (ip_bytes == kIpv4Bytes) {
    ip[1] = ip[8] = ip[10] = ip[11] = 0xff;  // type of service, time to live, checksum
  } else {
    ip[0] |= 0x0f;
    ip[1] = ip[2] = ip[3] = ip[7] = 0xff;  // traffic class, flow label, hop limit
  }
  uint8_t* udp = ip + ip_bytes;
  udp[6] = udp[7] = udp[kUdpBytes + 4] = 0xff;  // checksum; the congestion bits of the BTH

  const std::span rest = covered.subspan(header_bytes);
  const uLong crc = crc32_z(0, masked.data(), kLrhBytes + header_bytes);
  return crc32_z(crc, reinterpret_cast<const Bytef*>(rest.data()), rest.size());
}

}  // namespace

void serialize_frame(const Packet& packet, std::vector<std::byte>& frame) {
  const bool ipv4 = is_ipv4(packet.route);
  const size_t ip_bytes = ipv4 ? kIpv4Bytes : kIpv6Bytes;
  frame.assign(kEthernetBytes + ip_bytes + datagram_bytes(packet), std::byte{});

  FrameWriter ethernet(frame.data());
  ethernet.bytes(std::span(packet.route.dest_mac));
  ethernet.bytes(std::span(packet.route.source_mac));
  ethernet.number(ipv4 ? 0x0800 : 0x86dd, 2);

  std::byte* ip = frame.data() + kEthernetBytes;
  (ipv4 ? write_ipv4_header : write_ipv6_header)(packet, ip);
  write_datagram(packet, FrameWriter(ip + ip_bytes));

  std::byte* icrc = frame.data() + frame.size() - kIcrcBytes;
  const uint32_t crc = invariant_crc({ip, icrc}, ip_bytes);
  for (size_t i = 0; i < kIcrcBytes; ++i) icrc[i] = std::byte(crc >> (8 * i));
}

std::array<std::byte, 40> global_route_header(const Packet& packet) {
  std::array<std::byte, kIpv6Bytes> header{};
  if (is_ipv4(packet.route)) {
    write_ipv4_header(packet, header.data() + kIpv6Bytes - kIpv4Bytes);
  } else {
    write_ipv6_header(packet, header.data());
  }
  return header;
}

}  // namespace mana::sim
