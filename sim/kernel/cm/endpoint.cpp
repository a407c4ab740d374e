// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/cm/endpoint.h"

#include <cerrno>
#include <cstring>

#include "sim/kernel/core/call.h"

namespace mana::sim::kernel {

Endpoint Endpoint::from(const sockaddr_in6& address) {
  Endpoint endpoint{.family = address.sin6_family, .port = ntohs(address.sin6_port)};
  if (endpoint.family == AF_INET) {
    const auto ipv4 = parse_prefix<sockaddr_in>(bytes_of(address));
    endpoint.address = kIpv4Any;
    std::memcpy(endpoint.address.end() - sizeof(in_addr), &ipv4.sin_addr, sizeof(in_addr));
  } else if (endpoint.family == AF_INET6) {
    std::memcpy(endpoint.address.data(), &address.sin6_addr, sizeof(in6_addr));
    endpoint.scope = address.sin6_scope_id;
  } else {
    refuse(EINVAL, "address family {} is neither IPv4 nor IPv6", endpoint.family);
  }
  return endpoint;
}

sockaddr_in6 Endpoint::to_sockaddr() const {
  if (family == AF_INET) {
    sockaddr_in ipv4{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&ipv4.sin_addr, address.end() - sizeof(in_addr), sizeof(in_addr));
    return parse_prefix<sockaddr_in6>(bytes_of(ipv4));
  }
  sockaddr_in6 ipv6{.sin6_family = family, .sin6_port = htons(port), .sin6_scope_id = scope};
  std::memcpy(&ipv6.sin6_addr, address.data(), sizeof(in6_addr));
  return ipv6;
}

std::string Endpoint::to_text() const {
  if (!is_set()) return "";
  const std::string host = kernel::to_text(address);
  return family == AF_INET ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

}  // namespace mana::sim::kernel
