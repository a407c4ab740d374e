// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// An IP address and port as rdma_cm knows them.
#pragma once

#include <netinet/in.h>

#include <string>

#include "sim/kernel/core/network.h"

namespace mana::sim::kernel {

struct Endpoint {
  // Commands carry either family in the space of a sockaddr_in6. Refuses other families.
  static Endpoint from(const sockaddr_in6& address);

  sockaddr_in6 to_sockaddr() const;
  std::string to_text() const;
  bool is_set() const { return family != AF_UNSPEC; }
  bool is_wildcard() const { return address == IpAddress{} || address == kIpv4Any; }

  sa_family_t family = AF_UNSPEC;
  IpAddress address{};
  uint16_t port = 0;
  uint32_t scope = 0;
};

}  // namespace mana::sim::kernel
