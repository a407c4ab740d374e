// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/soft/datagram_socket.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "providers/mana/kernel/threads.h"

namespace mana::datagram {
namespace {

// Linux doubles what it is asked for, to cover its own records, and holds the result to
// net.core.rmem_max or wmem_max.
int buffer_bytes_for(uint32_t depth) {
  return int(std::max(depth, 128u) * 2048);
}

in_addr ipv4_of(const ibv_gid& gid) {
  in_addr address;
  std::memcpy(&address, &gid.raw[12], sizeof address);
  return address;
}

ibv_gid gid_of(in_addr address) {
  ibv_gid gid{.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};
  std::memcpy(&gid.raw[12], &address, sizeof address);
  return gid;
}

union SocketAddress {
  sockaddr any;
  sockaddr_in ipv4;
  sockaddr_in6 ipv6;
};

SocketAddress socket_address(bool ipv4, const ibv_gid& gid, uint16_t port, uint32_t interface) {
  if (ipv4) {
    return {.ipv4 = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = ipv4_of(gid)}};
  }
  return {.ipv6 = {.sin6_family = AF_INET6,
                   .sin6_port = htons(port),
                   .sin6_addr = std::bit_cast<in6_addr>(gid),
                   .sin6_scope_id = interface}};
}

// The argument of sendmsg() or recvmsg(), with all that it points to.
struct Message : msghdr {
  explicit Message(std::span<std::byte> bytes) : msghdr{}, data{bytes.data(), bytes.size()} {
    msg_name = &peer;
    msg_namelen = sizeof peer;
    msg_iov = &data;
    msg_iovlen = 1;
    msg_control = control.data();
  }

  template <class Value>
  void add_control(int level, int type, const Value& value) {
    const cmsghdr header{
        .cmsg_len = CMSG_LEN(sizeof value), .cmsg_level = level, .cmsg_type = type};
    std::memcpy(&control[msg_controllen], &header, sizeof header);
    std::memcpy(&control[msg_controllen + CMSG_LEN(0)], &value, sizeof value);
    msg_controllen += CMSG_SPACE(sizeof value);
  }

  // The socket asks for one kind only.
  template <class Value>
  Value sole_control() const {
    Value value;
    std::memcpy(&value, &control[CMSG_LEN(0)], sizeof value);
    return value;
  }

  SocketAddress peer{};
  iovec data;
  alignas(cmsghdr)
      std::array<std::byte, CMSG_SPACE(sizeof(in6_pktinfo)) + CMSG_SPACE(sizeof(int))> control{};
};

}  // namespace

Socket::~Socket() {
  const kernel::Uncancellable uncancellable;
  if (fd_ >= 0) close(fd_);
}

int Socket::set_option(int level, int name, int value) const {
  return setsockopt(fd_, level, name, &value, sizeof value) == 0 ? 0 : errno;
}

int Socket::open(uint32_t send_depth, uint32_t recv_depth) {
  constexpr int kType = SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
  fd_ = socket(AF_INET6, kType, 0);
  has_ipv6_ = fd_ >= 0 || errno != EAFNOSUPPORT;
  if (!has_ipv6_) fd_ = socket(AF_INET, kType, 0);
  if (fd_ < 0) return errno;

  int error = has_ipv6_ ? set_option(IPPROTO_IPV6, IPV6_RECVPKTINFO, true)
                        : set_option(IPPROTO_IP, IP_PKTINFO, true);
  if (!error && has_ipv6_) error = set_option(IPPROTO_IPV6, IPV6_V6ONLY, false);
  if (!error) error = set_option(SOL_SOCKET, SO_SNDBUF, buffer_bytes_for(send_depth));
  if (!error) error = set_option(SOL_SOCKET, SO_RCVBUF, buffer_bytes_for(recv_depth));
  return error ? error : bind_to_free_port();
}

// The kernel's table of ports is all that keeps the QP numbers of different processes apart. A QP
// learns its port of the device only later, so the socket takes every address.
int Socket::bind_to_free_port() {
  const kernel::Uncancellable uncancellable;
  uint32_t random = 0;
  if (getrandom(&random, sizeof random, GRND_NONBLOCK) < 0) random = getpid();
  for (uint32_t tried = 0; tried < kPorts; ++tried) {
    const auto port = uint16_t(kFirstPort + (random + tried) % kPorts);
    const SocketAddress address = socket_address(!has_ipv6_, {}, port, 0);
    if (bind(fd_, &address.any, sizeof address) == 0) {
      qp_num_ = qp_number_for(port, random / kPorts);
      return 0;
    }
    if (errno != EADDRINUSE) return errno;
  }
  return EADDRINUSE;
}

// An IPv6 socket takes IPv4's addresses and options as they are.
int Socket::send(const Route& route, uint16_t port, std::span<std::byte> datagram) const {
  const bool ipv4 = is_ipv4(route.source);
  const int traffic_class = route.traffic_class & ~IPTOS_ECN_MASK;  // nothing here obeys ECN
  Message message(datagram);
  message.peer = socket_address(ipv4, route.destination, port, route.interface);
  if (ipv4) {
    message.add_control(IPPROTO_IP, IP_PKTINFO, in_pktinfo{.ipi_spec_dst = ipv4_of(route.source)});
    message.add_control(IPPROTO_IP, IP_TOS, traffic_class);
  } else {
    const auto source = std::bit_cast<in6_addr>(route.source);
    const uint32_t interface = IN6_IS_ADDR_LINKLOCAL(&source) ? route.interface : 0;
    message.add_control(IPPROTO_IPV6, IPV6_PKTINFO, in6_pktinfo{source, interface});
    message.add_control(IPPROTO_IPV6, IPV6_TCLASS, traffic_class);
  }
  return sendmsg(fd_, &message, 0) >= 0 ? 0 : errno;
}

// An IPv6 socket gives IPv4's addresses in the form that GIDs have.
std::optional<Socket::Arrival> Socket::receive(std::span<std::byte> buffer) const {
  Message message(buffer);
  message.msg_controllen = message.control.size();
  const ssize_t size_bytes = recvmsg(fd_, &message, MSG_TRUNC);
  if (size_bytes < 0) return std::nullopt;
  if (!has_ipv6_) {
    return Arrival{size_t(size_bytes), gid_of(message.peer.ipv4.sin_addr),
                   gid_of(message.sole_control<in_pktinfo>().ipi_addr),
                   ntohs(message.peer.ipv4.sin_port)};
  }
  return Arrival{size_t(size_bytes), std::bit_cast<ibv_gid>(message.peer.ipv6.sin6_addr),
                 std::bit_cast<ibv_gid>(message.sole_control<in6_pktinfo>().ipi6_addr),
                 ntohs(message.peer.ipv6.sin6_port)};
}

}  // namespace mana::datagram
