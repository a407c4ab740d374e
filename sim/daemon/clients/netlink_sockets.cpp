// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/clients/netlink_sockets.h"

#include <sys/socket.h>

#include "sim/daemon/clients/files.h"

namespace mana::sim::host {

Descriptor NetlinkSockets::add() {
  DescriptorPair ends = make_socket_pair();
  const auto port_id = static_cast<uint32_t>(mark_as_simulated(ends.program_end));
  Socket& socket = sockets_[port_id];
  socket.descriptor = std::move(ends.daemon_end);
  socket.watch.emplace(
      loop_, socket.descriptor.get(),
      EventLoop::Handlers{.on_ready = [this, port_id] { answer(port_id); },
                          .on_hangup = [this, port_id] { sockets_.erase(port_id); }});
  return std::move(ends.program_end);
}

void NetlinkSockets::answer(uint32_t port_id) {
  const int socket = sockets_.at(port_id).descriptor.get();
  alignas(uint64_t) std::array<std::byte, 8192> request;
  const ssize_t size_bytes = recv(socket, request.data(), request.size(), 0);
  if (size_bytes <= 0) return;
  for (const auto& datagram : kernel_.netlink(std::span(request).first(size_bytes), port_id)) {
    send(socket, datagram.data(), datagram.size(), MSG_NOSIGNAL);  // netlink too drops when full
  }
}

}  // namespace mana::sim::host
