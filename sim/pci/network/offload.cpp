// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/network/offload.h"

#include <algorithm>
#include <array>

#include "sim/adapter/internet.h"

namespace mana::sim::pci {
namespace {

constexpr size_t kTcpBytes = 20;  // without options
constexpr size_t kTypeOffset = 12;
constexpr uint16_t kVlanType = 0x8100;
// Linux never asks for less, and it bounds the frames that one request can make.
constexpr uint32_t kMinSegmentBytes = 8;

// A field, by its place in its header.
struct Place {
  size_t offset;
  size_t size_bytes;

  std::span<std::byte> in(std::span<std::byte> header) const {
    return header.subspan(offset, size_bytes);
  }
};
constexpr Place kIpv4Length{2, 2};
constexpr Place kIpv4Id{4, 2};
constexpr Place kIpv4Addresses{12, 8};
constexpr Place kIpv6Length{4, 2};
constexpr Place kIpv6Addresses{8, 32};
constexpr Place kUdpChecksum{6, 2};
constexpr Place kTcpSequence{4, 4};
constexpr size_t kTcpLengthOffset = 12;
constexpr Place kTcpFlags{13, 1};
constexpr Place kTcpChecksum{16, 2};
constexpr std::byte kOnlyInLastSegment{0x09};   // FIN and PSH
constexpr std::byte kOnlyInFirstSegment{0x80};  // CWR

// Where the headers lie in a frame. IP's follows Ethernet's.
struct Headers {
  bool is_ipv4;
  size_t ip_end;
  size_t transport_start;  // after IPv6's extension headers
  size_t end;

  std::span<std::byte> ip(Frame& frame) const {
    return std::span(frame).subspan(kEthernetBytes, ip_end - kEthernetBytes);
  }
  std::span<std::byte> transport(Frame& frame) const {
    return std::span(frame).subspan(transport_start);
  }
};

std::optional<Headers> find_headers(const Frame& frame, const Offloads& offloads) {
  if (frame.size() < kEthernetBytes + kIpv4Bytes) return std::nullopt;
  const uint64_t type = load_number(std::span(frame).subspan(kTypeOffset, 2));
  if (type != kIpv4Type && type != kIpv6Type) return std::nullopt;
  const size_t ip_bytes =
      type == kIpv4Type ? 4 * (size_t(frame[kEthernetBytes]) & 0xf) : kIpv6Bytes;
  const size_t ip_end = kEthernetBytes + ip_bytes;
  Headers headers{type == kIpv4Type, ip_end, ip_end, ip_end};
  if (offloads.tcp_checksum) {
    const size_t start = offloads.tcp_offset;
    if (start < ip_end || start + kTcpBytes > frame.size()) return std::nullopt;
    headers.transport_start = start;
    headers.end = start + std::max(kTcpBytes, 4 * (size_t(frame[start + kTcpLengthOffset]) >> 4));
  } else if (offloads.udp_checksum) {
    headers.end += kUdpBytes;
  }
  if (ip_bytes < kIpv4Bytes || headers.end > frame.size()) return std::nullopt;
  return headers;
}

void set_checksums(Frame& frame, const Headers& headers, const Offloads& offloads) {
  if (offloads.ip_checksum && headers.is_ipv4) seal_ipv4_header(headers.ip(frame));
  if (!offloads.tcp_checksum && !offloads.udp_checksum) return;
  const bool is_tcp = offloads.tcp_checksum;
  const std::span transport = headers.transport(frame);
  const std::span field = (is_tcp ? kTcpChecksum : kUdpChecksum).in(transport);
  store_number(field, 0);
  const std::span addresses =
      (headers.is_ipv4 ? kIpv4Addresses : kIpv6Addresses).in(headers.ip(frame));
  const uint16_t checksum =
      checksum_of(sum_of_words(addresses) + (is_tcp ? kTcpProtocol : kUdpProtocol) +
                  transport.size() + sum_of_words(transport));
  store_number(field, checksum == 0 && !is_tcp ? 0xffff : checksum);  // to UDP, 0 means none
}

// The frame's headers, made to fit the `index`th piece of its payload.
Frame segment_of(const Frame& frame, const Headers& headers, size_t segment_bytes, size_t index) {
  const std::span rest = std::span(frame).subspan(headers.end + index * segment_bytes);
  const std::span payload = rest.first(std::min(rest.size(), segment_bytes));
  Frame segment(headers.end + payload.size());
  std::ranges::copy(payload, std::copy_n(frame.begin(), headers.end, segment.begin()));

  const auto advance = [](std::span<std::byte> field, uint64_t by) {
    store_number(field, load_number(field) + by);
  };
  const std::span ip = headers.ip(segment);
  if (headers.is_ipv4) {
    store_number(kIpv4Length.in(ip), segment.size() - kEthernetBytes);
    advance(kIpv4Id.in(ip), index);
  } else {
    store_number(kIpv6Length.in(ip), segment.size() - headers.ip_end);
  }
  const std::span tcp = headers.transport(segment);
  advance(kTcpSequence.in(tcp), index * segment_bytes);
  if (index > 0) kTcpFlags.in(tcp)[0] &= ~kOnlyInFirstSegment;
  if (payload.size() < rest.size()) kTcpFlags.in(tcp)[0] &= ~kOnlyInLastSegment;
  return segment;
}

void insert_tag(Frame& frame, uint16_t tag) {
  std::array<std::byte, 4> header{};
  store_number(header, uint32_t{kVlanType} << 16 | tag);
  frame.insert(frame.begin() + kTypeOffset, header.begin(), header.end());
}

}  // namespace

bool apply_offloads(const Frame& frame, const Offloads& offloads,
                    const std::function<void(const Frame&)>& send) {
  const bool has_checksums = offloads.ip_checksum || offloads.tcp_checksum || offloads.udp_checksum;
  const std::optional<Headers> headers =
      has_checksums ? find_headers(frame, offloads) : std::nullopt;
  if (frame.size() < kEthernetBytes || (has_checksums && !headers)) return false;
  const auto finish = [&](Frame out) {
    if (headers) set_checksums(out, *headers, offloads);
    if (offloads.vlan_tag) insert_tag(out, *offloads.vlan_tag);
    send(out);
  };
  if (!offloads.segment_bytes) {
    finish(frame);
    return true;
  }

  const size_t segment_bytes = *offloads.segment_bytes;
  if (!headers || !offloads.tcp_checksum || segment_bytes < kMinSegmentBytes ||
      headers->end + segment_bytes > kMaxFrameBytes) {
    return false;
  }
  size_t index = 0;
  do {
    finish(segment_of(frame, *headers, segment_bytes, index));
  } while (headers->end + ++index * segment_bytes < frame.size());
  return true;
}

}  // namespace mana::sim::pci
