// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What software UD puts into a UDP datagram, and what it shows of one to the application.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "gdma/field.h"

namespace mana::datagram {

// Each QP takes one of these UDP ports. They lie above those that Linux gives to other sockets.
inline constexpr uint16_t kFirstPort = 61440;
inline constexpr uint32_t kPorts = 1024;

inline constexpr size_t kHeaderBytes = 20;
inline constexpr size_t kMaxPayloadBytes = 4096;

// The fields of a software QP's number. No QP of the adapter's has kSoftware in its low bits. The
// tag is random, so that a QP seldom gets what was meant for the last owner of its port.
namespace qp_number {
using Kind = gdma::Field<0, 2>;
using PortOffset = gdma::Field<2, 10>;
using Tag = gdma::Field<12, 11>;
inline constexpr uint32_t kSoftware = 3;
}  // namespace qp_number

uint32_t qp_number_for(uint16_t port, uint32_t tag);
// Nothing if no software QP can have this number.
std::optional<uint16_t> port_of(uint32_t qp_num);

struct Header {
  uint32_t dest_qp;
  uint32_t source_qp;
  uint32_t qkey;
  uint8_t traffic_class;
  std::optional<__be32> immediate;

  bool operator==(const Header&) const = default;
};

void write_header(const Header& header, std::span<std::byte, kHeaderBytes> to);
// Nothing unless a software QP could have sent this datagram from that port. Its payload is all
// that follows the header.
std::optional<Header> parse(std::span<const std::byte> datagram, uint16_t source_port);

struct Route {
  ibv_gid source;
  ibv_gid destination;
  uint32_t interface;  // the index of the source's, which a link-local destination needs
  uint8_t traffic_class;
};

bool is_ipv4(const ibv_gid& gid);

// As RoCE v2 has it: an IPv6 header, or 20 unused bytes and an IPv4 header.
using Grh = std::array<std::byte, sizeof(ibv_grh)>;
Grh grh_of(const Route& route, size_t payload_bytes);

// RoCE v2 has no service level, and mlx5 uses that field of a completion to announce IPv4. UCX up
// to 1.18 drops an IPv4 datagram that comes without this value.
inline constexpr uint8_t kIpv4ServiceLevel = 2;
// For a GRH of the adapter's, whose unused bytes may hold anything.
uint8_t service_level_of(const Grh& grh);

}  // namespace mana::datagram
