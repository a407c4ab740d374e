// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/core/network.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cerrno>

#include "sim/kernel/core/refusal.h"

namespace mana::sim::kernel {
namespace {

constexpr size_t kIpv4Offset = 12;

NetDevice loopback_among(const std::vector<HostInterface>& interfaces) {
  for (const HostInterface& interface : interfaces) {
    if (interface.loopback) return {interface.name, interface.index};
  }
  return {"lo", 1};
}

bool is_link_local(const IpAddress& address) {
  return address[0] == 0xfe && (address[1] & 0xc0) == 0x80;
}

// Every interface gets a link-local address, at some time after it comes up. Ignoring those keeps
// the choice steady.
std::optional<NetDevice> first_external_among(const std::vector<HostInterface>& interfaces) {
  for (const HostInterface& interface : interfaces) {
    if (!interface.loopback && !std::ranges::all_of(interface.addresses, is_link_local)) {
      return NetDevice{interface.name, interface.index};
    }
  }
  return std::nullopt;
}

std::vector<GidEntry> fixed_gids(const Port& port, const NetDevice& loopback) {
  IpAddress ipv6 = kIpv6Loopback;
  if (port.number > 1) {
    ipv6 = {0xfe, 0x80};
    const auto interface_id = eui64_of(port.mac);
    std::copy(interface_id.begin(), interface_id.end(), ipv6.end() - interface_id.size());
  }
  return {{ipv4_address(127, 0, 0, port.number), loopback}, {ipv6, loopback}};
}

bool has_address(const std::vector<GidEntry>& gids, const IpAddress& address) {
  return std::any_of(gids.begin(), gids.end(),
                     [&](const GidEntry& gid) { return gid.address == address; });
}

// Addresses that find no free slot go without a GID, as on Linux.
void update_gids(Port& port, const std::vector<GidEntry>& wanted) {
  auto& slots = port.gids;
  for (auto& slot : slots) {
    if (slot && std::find(wanted.begin(), wanted.end(), *slot) == wanted.end()) slot.reset();
  }
  for (const GidEntry& gid : wanted) {
    if (std::find(slots.begin(), slots.end(), gid) != slots.end()) continue;
    const auto free = std::find(slots.begin(), slots.end(), std::nullopt);
    if (free != slots.end()) *free = gid;
  }
}

}  // namespace

bool is_ipv4(const IpAddress& address) {
  return std::equal(address.begin(), address.begin() + kIpv4Offset, kIpv4Any.begin());
}

std::string to_text(const IpAddress& address) {
  char text[INET6_ADDRSTRLEN];
  return is_ipv4(address) ? inet_ntop(AF_INET, &address[kIpv4Offset], text, sizeof(text))
                          : inet_ntop(AF_INET6, address.data(), text, sizeof(text));
}

std::array<uint8_t, 8> eui64_of(const MacAddress& mac) {
  return {static_cast<uint8_t>(mac[0] ^ 2), mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]};
}

Network::Network(uint32_t port_count) {
  while (ports_.size() < port_count) {
    const auto number = uint8_t(ports_.size() + 1);
    // Locally administered, and spelling "MANA".
    ports_.push_back({.number = number, .mac = {0x02, 'M', 'A', 'N', 'A', number}});
  }
  set_interfaces({});
}

const Port& Network::port(uint64_t number) const {
  if (!has_port(number)) refuse(EINVAL, "there is no port {}", number);
  return ports_[number - 1];
}

void Network::set_active(uint32_t number, bool active) {
  ports_[port(number).number - 1].active = active;
}

std::optional<Network::Location> Network::locate(const IpAddress& address) const {
  for (const Port& port : ports_) {
    for (uint32_t index = 0; index < Port::kGidSlots; ++index) {
      const auto& gid = port.gids[index];
      if (gid && gid->address == address) return Location{&port, static_cast<uint8_t>(index)};
    }
  }
  return std::nullopt;
}

void Network::set_interfaces(const std::vector<HostInterface>& interfaces) {
  const NetDevice loopback = loopback_among(interfaces);
  std::vector<std::vector<GidEntry>> wanted;
  for (Port& port : ports_) {
    port.net_device = loopback;
    wanted.push_back(fixed_gids(port, loopback));
  }
  ports_.front().net_device = first_external_among(interfaces).value_or(loopback);
  for (const HostInterface& interface : interfaces) {
    for (const IpAddress& address : interface.addresses) {
      const bool taken = std::any_of(wanted.begin(), wanted.end(),
                                     [&](const auto& gids) { return has_address(gids, address); });
      if (!taken) wanted.front().push_back({address, {interface.name, interface.index}});
    }
  }

  for (Port& port : ports_) update_gids(port, wanted[port.number - 1]);
}

}  // namespace mana::sim::kernel
