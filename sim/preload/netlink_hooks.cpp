// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// NETLINK_RDMA sockets. Each is a connected Unix socket, which carries the datagrams as they are
// and ignores where they are addressed. What is left to do is to show netlink addresses.

#include <linux/netlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "sim/preload/connection.h"
#include "sim/preload/descriptors.h"
#include "sim/preload/hook.h"
#include "sim/preload/settings.h"
#include "sim/protocol/files.h"

namespace mana::sim::host {
namespace {

constexpr uint32_t kKernelPort = 0;

// A socket's port id is its inode number.
std::optional<uint64_t> netlink_port(int descriptor) {
  return has_called_daemon() ? inode_with_mode(descriptor, kNetlinkSocketMode) : std::nullopt;
}

void store_netlink_address(uint32_t port, void* into, socklen_t room, socklen_t& size_bytes) {
  const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_pid = port};
  std::memcpy(into, &address, std::min<size_t>(room, sizeof address));
  size_bytes = sizeof address;
}

}  // namespace

MANA_HOOK(int, socket, (int domain, int type, int protocol)) {
  if (domain != AF_NETLINK || protocol != NETLINK_RDMA || !settings().directory[0]) {
    return next_socket(domain, type, protocol);
  }
  const Answer answer = call_daemon({.call = Call::kNetlink});
  if (answer.error) return fail_with(answer.error);
  apply_open_flags(answer.descriptor, type & SOCK_CLOEXEC, type & SOCK_NONBLOCK);
  return answer.descriptor;
}

MANA_HOOK(int, bind, (int descriptor, const sockaddr* address, socklen_t size_bytes)) {
  return netlink_port(descriptor) ? 0 : next_bind(descriptor, address, size_bytes);
}

MANA_HOOK(int, setsockopt,
          (int descriptor, int level, int option, const void* value, socklen_t size_bytes)) {
  if (level == SOL_NETLINK && netlink_port(descriptor)) return 0;
  return next_setsockopt(descriptor, level, option, value, size_bytes);
}

MANA_HOOK(int, getsockname, (int descriptor, sockaddr* address, socklen_t* size_bytes)) {
  const auto port = address && size_bytes ? netlink_port(descriptor) : std::nullopt;
  if (!port) return next_getsockname(descriptor, address, size_bytes);
  store_netlink_address(*port, address, *size_bytes, *size_bytes);
  return 0;
}

MANA_HOOK(ssize_t, recvmsg, (int descriptor, msghdr* message, int flags)) {
  const socklen_t room = message && message->msg_name ? message->msg_namelen : 0;
  const ssize_t count = next_recvmsg(descriptor, message, flags);
  if (count < 0 || room == 0 || message->msg_namelen != 0 || !netlink_port(descriptor))
    return count;
  if (count == 0) return fail_with(EIO);  // netlink has no end of file, so callers would spin
  store_netlink_address(kKernelPort, message->msg_name, room, message->msg_namelen);
  return count;
}

}  // namespace mana::sim::host
