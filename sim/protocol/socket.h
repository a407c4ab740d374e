// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Messages with descriptors on Unix sockets. These make system calls directly, so that they are no
// cancellation points and bypass every interposer, the preload library's own included.
#pragma once

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

namespace mana::sim::host {

// Those that are present come first.
using PassedDescriptors = std::array<int, 2>;
inline constexpr PassedDescriptors kNonePassed{-1, -1};

// Returns false if the path is too long.
inline bool make_socket_address(const char* directory, const char* name, sockaddr_un& address) {
  address.sun_family = AF_UNIX;
  const int length = snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", directory, name);
  return static_cast<size_t>(length) < sizeof address.sun_path;
}

template <class Message>
bool send_message(int socket, const Message& message, PassedDescriptors passed = kNonePassed) {
  iovec data{const_cast<Message*>(&message), sizeof message};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof passed)> control{};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  if (passed[0] >= 0) {
    const size_t size_bytes = passed[1] >= 0 ? sizeof passed : sizeof(int);
    header.msg_control = control.data();
    header.msg_controllen = CMSG_SPACE(size_bytes);
    auto* rights = reinterpret_cast<cmsghdr*>(control.data());
    rights->cmsg_len = CMSG_LEN(size_bytes);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), passed.data(), size_bytes);
  }
  while (syscall(SYS_sendmsg, socket, &header, MSG_NOSIGNAL) < 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

// Returns 0 or an errno: EPIPE once the peer is gone, EPROTO for a message of the wrong size, and
// EMFILE if the message arrived but its descriptors found no room. The caller owns `passed`.
template <class Message>
int receive_message(int socket, Message& message, PassedDescriptors& passed) {
  iovec data{&message, sizeof message};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof passed)> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
  passed = kNonePassed;
  long size_bytes = 0;
  while ((size_bytes = syscall(SYS_recvmsg, socket, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC)) < 0) {
    if (errno != EINTR) return errno;
  }
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header); rights && rights->cmsg_type == SCM_RIGHTS) {
    std::memcpy(passed.data(), CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
  }
  if (size_bytes == 0) return EPIPE;
  if (size_bytes != sizeof message) return EPROTO;
  return header.msg_flags & MSG_CTRUNC ? EMFILE : 0;
}

}  // namespace mana::sim::host
