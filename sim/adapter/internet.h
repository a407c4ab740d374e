// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What Ethernet, IP, UDP and TCP headers have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace mana::sim {

inline constexpr size_t kEthernetBytes = 14;
inline constexpr size_t kIpv4Bytes = 20;  // without options
inline constexpr size_t kIpv6Bytes = 40;
inline constexpr size_t kUdpBytes = 8;
inline constexpr uint16_t kIpv4Type = 0x0800;
inline constexpr uint16_t kIpv6Type = 0x86dd;
inline constexpr uint8_t kTcpProtocol = 6;
inline constexpr uint8_t kUdpProtocol = 17;

// Both are in network order.
constexpr uint64_t load_number(std::span<const std::byte> field) {
  uint64_t value = 0;
  for (const std::byte byte : field) value = value << 8 | uint64_t(byte);
  return value;
}

constexpr void store_number(std::span<std::byte> field, uint64_t value) {
  for (size_t i = field.size(); i-- > 0; value >>= 8) field[i] = std::byte(value);
}

// Adds up 16-bit words. An odd last byte is the top half of one.
constexpr uint64_t sum_of_words(std::span<const std::byte> bytes) {
  uint64_t sum = 0;
  for (size_t i = 0; i < bytes.size(); ++i) sum += uint64_t(bytes[i]) << (i % 2 ? 0 : 8);
  return sum;
}

constexpr uint16_t checksum_of(uint64_t sum) {
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return ~sum;
}

// Sets the header's checksum.
constexpr void seal_ipv4_header(std::span<std::byte> header) {
  const std::span checksum = header.subspan(10, 2);
  store_number(checksum, 0);
  store_number(checksum, checksum_of(sum_of_words(header)));
}

}  // namespace mana::sim
