// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/frame.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "sim/adapter/internet.h"
#include "sim/adapter/opcodes.h"

namespace mana::sim {
namespace {

constexpr size_t kBthBytes = 12;
constexpr size_t kIcrcBytes = 4;
constexpr uint16_t kRocePort = 4791;

// Fills zeroed bytes in network order.
class FrameWriter {
 public:
  explicit FrameWriter(std::byte* start) : next_(start) {}

  void number(uint64_t value, size_t size_bytes) {
    store_number({next_, size_bytes}, value);
    next_ += size_bytes;
  }
  template <class T, size_t N>
  void bytes(std::span<T, N> from) {
    next_ = std::ranges::copy(std::as_bytes(from), next_).out;
  }

 private:
  std::byte* next_;
};

// Takes fields in network order. Its user has made sure that they are there.
class FrameReader {
 public:
  explicit FrameReader(std::span<const std::byte> bytes) : rest_(bytes) {}

  uint64_t number(size_t size_bytes) { return load_number(take(size_bytes)); }
  void bytes(std::span<uint8_t> to) {
    std::ranges::copy(take(to.size()), std::as_writable_bytes(to).begin());
  }
  std::span<const std::byte> take(size_t size_bytes) {
    return std::exchange(rest_, rest_.subspan(size_bytes)).first(size_bytes);
  }
  size_t left_bytes() const { return rest_.size(); }

 private:
  std::span<const std::byte> rest_;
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

  seal_ipv4_header({header, kIpv4Bytes});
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

// Both return the length of the UDP datagram that follows, or 0 if it is something else.
size_t read_ipv4_header(FrameReader& in, Route& route) {
  constexpr uint64_t kFragmentBits = 0x3fff;
  const bool has_no_options = in.number(1) == 0x45;
  route.dscp = in.number(1) >> 2;
  const size_t total_bytes = in.number(2);
  const bool is_whole = (in.number(4) & kFragmentBits) == 0;
  route.hop_limit = in.number(1);
  const bool is_udp = in.number(1) == kUdpProtocol;
  in.take(2);
  for (Gid* gid : {&route.source_gid, &route.dest_gid}) {
    (*gid)[10] = (*gid)[11] = 0xff;
    in.bytes(std::span(*gid).last<4>());
  }
  return has_no_options && is_whole && is_udp ? total_bytes - std::min(total_bytes, kIpv4Bytes) : 0;
}

size_t read_ipv6_header(FrameReader& in, Route& route) {
  const uint64_t first_word = in.number(4);
  route.dscp = first_word >> 22 & 0x3f;
  const size_t payload_bytes = in.number(2);
  const bool is_udp = in.number(1) == kUdpProtocol;
  route.hop_limit = in.number(1);
  in.bytes(route.source_gid);
  in.bytes(route.dest_gid);
  return first_word >> 28 == 6 && is_udp ? payload_bytes : 0;
}

// `in` ends before the ICRC, and holds at least the UDP and base transport headers.
bool read_datagram(FrameReader in, Packet& packet) {
  packet.route.udp_source_port = in.number(2);
  if (in.number(2) != kRocePort) return false;
  in.take(4);

  const uint64_t opcode = in.number(1);
  const uint64_t flags = in.number(1);
  packet.transport = Transport(opcode & 0xe0);
  packet.operation = Operation(opcode & 0x1f);
  packet.solicited = flags & 0x80;
  in.take(3);
  packet.dest_qp = in.number(3);
  packet.ack_request = in.number(1) & 0x80;
  packet.psn = in.number(3);
  if (packet.transport != Transport::kRc && packet.transport != Transport::kUc &&
      packet.transport != Transport::kUd) {
    return false;
  }

  const Extensions has(packet);
  const size_t pad_bytes = flags >> 4 & 3;
  if (in.left_bytes() < has.size_bytes() + pad_bytes) return false;
  if (has.datagram) {
    packet.qkey = in.number(4);
    packet.source_qp = in.number(4) & 0xff'ffff;
  }
  if (has.rdma) {
    packet.remote_address = in.number(8);
    packet.rkey = in.number(4);
    packet.dma_length = in.number(4);
  }
  if (has.ack) {
    packet.syndrome = in.number(1);
    packet.msn = in.number(3);
  }
  if (has.operand) packet.immediate = in.number(4);
  packet.payload = in.take(in.left_bytes() - pad_bytes);
  return true;
}

}  // namespace

void serialize_frame(const Packet& packet, std::vector<std::byte>& frame) {
  const bool ipv4 = is_ipv4(packet.route);
  const size_t ip_bytes = ipv4 ? kIpv4Bytes : kIpv6Bytes;
  frame.assign(kEthernetBytes + ip_bytes + datagram_bytes(packet), std::byte{});

  FrameWriter ethernet(frame.data());
  ethernet.bytes(std::span(packet.route.dest_mac));
  ethernet.bytes(std::span(packet.route.source_mac));
  ethernet.number(ipv4 ? kIpv4Type : kIpv6Type, 2);

  std::byte* ip = frame.data() + kEthernetBytes;
  (ipv4 ? write_ipv4_header : write_ipv6_header)(packet, ip);
  write_datagram(packet, FrameWriter(ip + ip_bytes));

  std::byte* icrc = frame.data() + frame.size() - kIcrcBytes;
  const uint32_t crc = invariant_crc({ip, icrc}, ip_bytes);
  for (size_t i = 0; i < kIcrcBytes; ++i) icrc[i] = std::byte(crc >> (8 * i));
}

std::optional<Packet> parse_frame(std::span<const std::byte> frame) {
  constexpr size_t kLeastDatagramBytes = kUdpBytes + kBthBytes + kIcrcBytes;
  if (frame.size() < kEthernetBytes + kIpv4Bytes + kLeastDatagramBytes) return std::nullopt;
  Packet packet;
  FrameReader in(frame);
  in.bytes(packet.route.dest_mac);
  in.bytes(packet.route.source_mac);
  const uint64_t type = in.number(2);
  if (type != kIpv4Type && type != kIpv6Type) return std::nullopt;

  const bool ipv4 = type == kIpv4Type;
  const size_t size_bytes = (ipv4 ? read_ipv4_header : read_ipv6_header)(in, packet.route);
  if (size_bytes < kLeastDatagramBytes || size_bytes > in.left_bytes()) return std::nullopt;
  if (!read_datagram(FrameReader(in.take(size_bytes - kIcrcBytes)), packet)) return std::nullopt;

  const std::byte* icrc = in.take(kIcrcBytes).data();
  const uint32_t crc =
      invariant_crc({&frame[kEthernetBytes], icrc}, ipv4 ? kIpv4Bytes : kIpv6Bytes);
  if (std::memcmp(icrc, &crc, kIcrcBytes) != 0) return std::nullopt;
  return packet;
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
