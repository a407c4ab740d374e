// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace mana::sim {

using Gid = std::array<uint8_t, 16>;  // network order; IPv4 as ::ffff:a.b.c.d
using Mac = std::array<uint8_t, 6>;

// What goes into the Ethernet, IP and UDP headers.
struct Route {
  Gid source_gid{};
  Gid dest_gid{};
  Mac source_mac{};
  Mac dest_mac{};
  uint16_t udp_source_port = 0xc000;
  uint8_t hop_limit = 64;
  uint8_t dscp = 0;
};

// The top three bits of an InfiniBand opcode.
enum class Transport : uint8_t { kRc = 0x00, kUc = 0x20, kUd = 0x60 };

// Its low five bits.
enum class Operation : uint8_t {
  kSendFirst = 0x00,
  kSendMiddle = 0x01,
  kSendLast = 0x02,
  kSendLastImmediate = 0x03,
  kSendOnly = 0x04,
  kSendOnlyImmediate = 0x05,
  kWriteFirst = 0x06,
  kWriteMiddle = 0x07,
  kWriteLast = 0x08,
  kWriteLastImmediate = 0x09,
  kWriteOnly = 0x0a,
  kWriteOnlyImmediate = 0x0b,
  kReadRequest = 0x0c,
  kReadResponseFirst = 0x0d,
  kReadResponseMiddle = 0x0e,
  kReadResponseLast = 0x0f,
  kReadResponseOnly = 0x10,
  kAcknowledge = 0x11,
  kSendLastInvalidate = 0x16,
  kSendOnlyInvalidate = 0x17,
};

// A RoCEv2 packet, decoded. Fields of headers that its operation lacks are zero.
struct Packet {
  Route route;
  Transport transport = Transport::kRc;
  Operation operation = Operation::kSendOnly;
  bool solicited = false;
  bool ack_request = false;
  uint32_t dest_qp = 0;
  uint32_t psn = 0;

  uint64_t remote_address = 0;  // RDMA extended header
  uint32_t rkey = 0;
  uint32_t dma_length = 0;

  uint8_t syndrome = 0;  // ACK extended header
  uint32_t msn = 0;

  uint32_t qkey = 0;  // datagram extended header
  uint32_t source_qp = 0;

  uint32_t immediate = 0;  // or the key to invalidate; in host order

  std::span<const std::byte> payload;  // borrowed
};

}  // namespace mana::sim
