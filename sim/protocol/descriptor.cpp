// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/protocol/descriptor.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>
#include <system_error>

namespace mana::sim::host {
namespace {

DescriptorPair own_pair(const std::array<int, 2>& ends) {
  DescriptorPair pair{Descriptor(ends[0]), Descriptor(ends[1])};
  checked(fcntl(pair.daemon_end.get(), F_SETFL, O_NONBLOCK), "cannot set O_NONBLOCK");
  return pair;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

void throw_errno(std::string_view what) {
  const int error = errno;
  throw std::system_error(error, std::generic_category(), std::string(what));
}

DescriptorPair make_pipe_to_program() {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "cannot create a pipe");
  return own_pair(ends);
}

DescriptorPair make_socket_pair() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()),
          "cannot create a socket pair");
  return own_pair(ends);
}

}  // namespace mana::sim::host
