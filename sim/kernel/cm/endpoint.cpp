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

Endpoint Endpoint::from(const __kernel_sockaddr_storage& address, size_t size_bytes) {
  const auto as_gid = parse_prefix<GidSockaddr>(bytes_of(address));
  const Endpoint endpoint = as_gid.family == AF_IB
                                ? Endpoint{.family = AF_IB, .address = as_gid.gid}
                                : from(parse_prefix<sockaddr_in6>(bytes_of(address)));
  if (size_bytes != endpoint.sockaddr_bytes()) {
    refuse(EINVAL, "an address of family {} does not have {} bytes", endpoint.family, size_bytes);
  }
  if (endpoint.family == AF_IB && endpoint.address != IpAddress{}) {
    refuse(EAFNOSUPPORT, "AF_IB addresses are not modelled");
  }
  return endpoint;
}

uint16_t Endpoint::sockaddr_bytes() const {
  if (family == AF_IB) return sizeof(GidSockaddr);
  if (family == AF_INET6) return sizeof(sockaddr_in6);
  return is_set() ? sizeof(sockaddr_in) : 0;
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
