// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/clients/netlink_sockets.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "sim/daemon/clients/files.h"

namespace mana::sim::host {

Descriptor NetlinkSockets::add() {
  DescriptorPair ends = make_socket_pair();
  const auto port_id = static_cast<uint32_t>(mark_as_simulated(ends.program_end));
  Socket& socket = sockets_[port_id];
  socket.descriptor = std::move(ends.daemon_end);
  socket.watch.emplace(
      loop_, socket.descriptor.get(),
      EventLoop::Handlers{.on_ready = [this, port_id] { serve(port_id); },
                          .on_hangup = [this, port_id] { sockets_.erase(port_id); }});
  return std::move(ends.program_end);
}

void NetlinkSockets::serve(uint32_t port_id) {
  Socket& socket = sockets_.at(port_id);
  const int descriptor = socket.descriptor.get();
  alignas(uint64_t) std::array<std::byte, 8192> request;
  const ssize_t size_bytes = recv(descriptor, request.data(), request.size(), 0);
  // A program that asks and never reads loses its later answers, as on Linux.
  if (size_bytes > 0 && socket.unsent.empty()) {
    auto answer = kernel_.netlink(std::span(request).first(size_bytes), port_id);
    std::ranges::move(answer, std::back_inserter(socket.unsent));
  }
  for (; !socket.unsent.empty(); socket.unsent.pop_front()) {
    const std::vector<std::byte>& datagram = socket.unsent.front();
    if (send(descriptor, datagram.data(), datagram.size(), MSG_NOSIGNAL) < 0 && errno == EAGAIN) {
      break;
    }
  }
  socket.watch->await_room(!socket.unsent.empty());
}

}  // namespace mana::sim::host
