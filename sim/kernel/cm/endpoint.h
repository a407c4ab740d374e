// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// An IP address and port as rdma_cm knows them.
#pragma once

#include <linux/socket.h>
#include <netinet/in.h>

#include <string>

#include "sim/kernel/core/network.h"

namespace mana::sim::kernel {

// Linux's sockaddr_ib, which its exported headers leave out. Its members are big-endian.
struct GidSockaddr {
  sa_family_t family = AF_IB;
  uint16_t pkey;
  uint32_t flow_info;
  IpAddress gid;
  uint64_t service_id;
  uint64_t service_id_mask;
  uint64_t scope;
};

struct Endpoint {
  // Commands carry either family in the space of a sockaddr_in6. Refuses other families.
  static Endpoint from(const sockaddr_in6& address);
  // The later commands give the size too, and admit AF_IB. Of that family only the wildcard is
  // modelled, which librdmacm binds to learn that those commands exist.
  static Endpoint from(const __kernel_sockaddr_storage& address, size_t size_bytes);

  sockaddr_in6 to_sockaddr() const;
  uint16_t sockaddr_bytes() const;
  std::string to_text() const;
  bool is_set() const { return family != AF_UNSPEC; }
  bool is_wildcard() const { return address == IpAddress{} || address == kIpv4Any; }

  sa_family_t family = AF_UNSPEC;
  IpAddress address{};
  uint16_t port = 0;
  uint32_t scope = 0;
};

}  // namespace mana::sim::kernel
