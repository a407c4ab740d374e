// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The adapter's ports, and the GID tables that Linux fills from their IP addresses.
//
// Port 1 has 127.0.0.1 at index 0, ::1 at index 1, and then the host's other addresses. Port n has
// 127.0.0.n, which is local on every host, and the link-local address of its MAC.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "sim/kernel/interface/host.h"

namespace mana::sim::kernel {

using MacAddress = std::array<uint8_t, 6>;

constexpr IpAddress ipv4_address(uint8_t a, uint8_t b, uint8_t c, uint8_t d) {
  return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, a, b, c, d};
}
inline constexpr IpAddress kIpv4Any = ipv4_address(0, 0, 0, 0);
inline constexpr IpAddress kIpv4Loopback = ipv4_address(127, 0, 0, 1);
inline constexpr IpAddress kIpv6Loopback{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};

bool is_ipv4(const IpAddress& address);
std::string to_text(const IpAddress& address);
std::array<uint8_t, 8> eui64_of(const MacAddress& mac);

struct NetDevice {
  std::string name;
  uint32_t index;

  bool operator==(const NetDevice&) const = default;
};

struct GidEntry {
  IpAddress address;
  NetDevice net_device;

  bool operator==(const GidEntry&) const = default;
};

struct Port {
  static constexpr uint32_t kGidSlots = 16;
  static constexpr uint16_t kPkey = 0xffff;
  static constexpr uint8_t kMaxMtu = 5;     // 4096 bytes
  static constexpr uint8_t kActiveMtu = 3;  // 1024 bytes, the most that fits a 1500-byte link
  static constexpr uint8_t kHopLimit = 64;  // the route's

  uint8_t state() const { return active ? 4 : 1; }           // ACTIVE or DOWN
  uint8_t physical_state() const { return active ? 5 : 3; }  // LinkUp or Disabled

  uint32_t number;  // from 1
  MacAddress mac;
  bool active = true;
  NetDevice net_device;
  std::array<std::optional<GidEntry>, kGidSlots> gids;

  bool operator==(const Port&) const = default;
};

class Network {
 public:
  struct Location {
    const Port* port;
    uint8_t gid_index;
  };

  explicit Network(uint32_t port_count);

  const std::vector<Port>& ports() const { return ports_; }
  bool has_port(uint64_t number) const { return number >= 1 && number <= ports_.size(); }
  // These refuse with EINVAL if there is no such port.
  const Port& port(uint64_t number) const;
  void set_active(uint32_t number, bool active);

  std::optional<Location> locate(const IpAddress& address) const;

  // An address keeps its index for as long as it exists.
  void set_interfaces(const std::vector<HostInterface>& interfaces);

 private:
  std::vector<Port> ports_;
};

}  // namespace mana::sim::kernel
