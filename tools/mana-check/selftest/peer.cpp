// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/selftest/peer.h"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cstring>

namespace mana::check {
namespace {

constexpr int kOn = 1;

sockaddr* generic(sockaddr_storage& address) {
  return reinterpret_cast<sockaddr*>(&address);
}

// Both families keep it at the same offset.
constexpr size_t kPortOffset = offsetof(sockaddr_in, sin_port);
static_assert(kPortOffset == offsetof(sockaddr_in6, sin6_port));

sockaddr_storage with_port(sockaddr_storage address, uint16_t port) {
  port = htons(port);
  std::memcpy(reinterpret_cast<char*>(&address) + kPortOffset, &port, sizeof port);
  return address;
}

uint16_t port_of(const sockaddr_storage& address) {
  uint16_t port = 0;
  std::memcpy(&port, reinterpret_cast<const char*>(&address) + kPortOffset, sizeof port);
  return ntohs(port);
}

ibv_gid gid_of(const sockaddr_storage& address) {
  const char* bytes = reinterpret_cast<const char*>(&address);
  ibv_gid gid{};
  if (address.ss_family == AF_INET6) {
    std::memcpy(gid.raw, bytes + offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr));
  } else {
    gid.raw[10] = gid.raw[11] = 0xff;
    std::memcpy(&gid.raw[12], bytes + offsetof(sockaddr_in, sin_addr), sizeof(in_addr));
  }
  return gid;
}

std::string text_of(const sockaddr_storage& address) {
  return address_text(gid_of(address));
}

Socket socket_for(const sockaddr_storage& address, int type) {
  const int fd = socket(address.ss_family, type | SOCK_CLOEXEC, 0);
  if (fd < 0) succeed(errno, "cannot create a socket");
  return Socket(fd);
}

sockaddr_storage own_address_of(const Socket& socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  succeed(getsockname(socket.fd(), generic(address), &size), "getsockname");
  return address;
}

Link link_over(Socket socket) {
  setsockopt(socket.fd(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof kOn);
  return Link(std::move(socket));
}

}  // namespace

Peer::Peer(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(name.c_str(), nullptr, &hints, &found)) {
    throw std::runtime_error(fmt::format("cannot resolve '{}': {}", name, gai_strerror(error)));
  }
  std::memcpy(&peer_, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);

  // Connecting a datagram socket picks the route and sends nothing.
  const Socket probe = socket_for(peer_, SOCK_DGRAM);
  sockaddr_storage target = with_port(peer_, 1);
  succeed(::connect(probe.fd(), generic(target), sizeof target), "there is no route to the peer");
  own_ = own_address_of(probe);
}

Addresses Peer::addresses() const {
  return {gid_of(own_), gid_of(peer_)};
}

Link Peer::connect(uint16_t port, std::chrono::seconds patience) const {
  Socket socket = socket_for(peer_, SOCK_STREAM);
  const timeval limit{.tv_sec = patience.count()};
  setsockopt(socket.fd(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  sockaddr_storage target = with_port(peer_, port);
  if (::connect(socket.fd(), generic(target), sizeof target) != 0) {
    const int error = errno == EINPROGRESS ? ETIMEDOUT : errno;
    succeed(error, fmt::format("cannot connect to {} port {}", text_of(peer_), port).c_str());
  }
  return link_over(std::move(socket));
}

Link Peer::accept(uint16_t port) const {
  const Socket listener = socket_for(own_, SOCK_STREAM);
  setsockopt(listener.fd(), SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof kOn);
  sockaddr_storage own = with_port(own_, port);
  succeed(bind(listener.fd(), generic(own), sizeof own), "cannot listen");
  succeed(listen(listener.fd(), 1), "cannot listen");
  fmt::print(stderr, "Waiting for {} on {} port {}\n", text_of(peer_), text_of(own_),
             port_of(own_address_of(listener)));
  for (;;) {
    sockaddr_storage caller{};
    socklen_t size = sizeof caller;
    Socket socket(accept4(listener.fd(), generic(caller), &size, SOCK_CLOEXEC));
    if (socket.fd() < 0) succeed(errno, "cannot accept a connection");
    if (text_of(caller) == text_of(peer_)) return link_over(std::move(socket));
    fmt::print(stderr, "Turned away {}, which is not the peer\n", text_of(caller));
  }
}

}  // namespace mana::check
