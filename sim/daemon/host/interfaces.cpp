// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/host/interfaces.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>
#include <map>

namespace mana::sim::host {
namespace {

Descriptor subscribe_to_address_changes() {
  Descriptor result(
      checked(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE),
              "cannot open a routing socket"));
  const sockaddr_nl groups{.nl_family = AF_NETLINK,
                           .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
  checked(bind(result.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups),
          "cannot follow the host's addresses");
  return result;
}

std::optional<IpAddress> ip_address_of(const sockaddr* address) {
  IpAddress result{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  if (address && address->sa_family == AF_INET) {
    std::memcpy(&result[12], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4);
  } else if (address && address->sa_family == AF_INET6) {
    std::memcpy(result.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, 16);
  } else {
    return std::nullopt;
  }
  return result;
}

std::vector<HostInterface> interfaces_that_are_up(const ifaddrs* list) {
  std::map<uint32_t, HostInterface> by_index;
  for (const ifaddrs* entry = list; entry; entry = entry->ifa_next) {
    const std::optional<IpAddress> address = ip_address_of(entry->ifa_addr);
    if (!address || !(entry->ifa_flags & IFF_UP)) continue;
    const std::string name(entry->ifa_name, std::strcspn(entry->ifa_name, ":"));  // less its alias
    const uint32_t index = if_nametoindex(name.c_str());
    if (index == 0) continue;
    const HostInterface found{name, index, (entry->ifa_flags & IFF_LOOPBACK) != 0};
    by_index.try_emplace(index, found).first->second.addresses.push_back(*address);
  }
  std::vector<HostInterface> interfaces;
  interfaces.reserve(by_index.size());
  for (auto& [index, interface] : by_index) interfaces.push_back(std::move(interface));
  return interfaces;
}

}  // namespace

InterfaceMonitor::InterfaceMonitor(EventLoop& loop, Kernel& kernel)
    : kernel_(kernel),
      socket_(subscribe_to_address_changes()),
      watch_(loop, socket_.get(), {.on_ready = [this] { update(); }}) {
  update();
}

void InterfaceMonitor::update() {
  // The notices only say when to look, so it does no harm if some were lost.
  while (recv(socket_.get(), nullptr, 0, MSG_TRUNC) >= 0 || errno == ENOBUFS) {
  }
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  kernel_.set_interfaces(interfaces_that_are_up(list));
}

}  // namespace mana::sim::host
