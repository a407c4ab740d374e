// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The UDP socket of a software UD QP. It serves IPv4 and IPv6 alike, by GIDs, and never blocks.
#pragma once

#include "providers/mana/soft/datagram_format.h"

namespace mana::datagram {

class Socket {
 public:
  struct Arrival {
    size_t size_bytes;  // above the buffer's if the datagram was cut short
    ibv_gid source;
    ibv_gid destination;
    uint16_t source_port;
  };

  Socket() = default;
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  // Takes a free port, and asks the kernel to buffer as many datagrams as the queues hold. Gives 0
  // or an errno, which is EADDRINUSE if all ports are taken.
  int open(uint32_t send_depth, uint32_t recv_depth);

  int fd() const { return fd_; }
  uint32_t qp_num() const { return qp_num_; }

  // Gives 0 or an errno.
  int send(const Route& route, uint16_t port, std::span<std::byte> datagram) const;
  // Nothing if no datagram is waiting.
  std::optional<Arrival> receive(std::span<std::byte> buffer) const;

 private:
  int set_option(int level, int name, int value) const;
  int bind_to_free_port();

  int fd_ = -1;
  bool has_ipv6_ = true;
  uint32_t qp_num_ = 0;
};

}  // namespace mana::datagram
