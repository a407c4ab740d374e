// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/preload/descriptors.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace mana::sim::host {
namespace {

constexpr int kFirstPrivateDescriptor = 768;  // below the usual limit of 1024

template <class... Arguments>
long quiet_syscall(long number, Arguments... arguments) {
  const int saved_errno = errno;
  const long result = syscall(number, arguments...);
  errno = saved_errno;
  return result;
}

}  // namespace

std::optional<uint64_t> inode_with_mode(int descriptor, mode_t mode) {
  struct stat status {};
  if (quiet_syscall(SYS_fstat, descriptor, &status) != 0 || status.st_mode != mode) {
    return std::nullopt;
  }
  return status.st_ino;
}

void close_quietly(int descriptor) {
  if (descriptor >= 0) quiet_syscall(SYS_close, descriptor);
}

int duplicate_privately(int descriptor) {
  return static_cast<int>(
      quiet_syscall(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, kFirstPrivateDescriptor));
}

int move_out_of_the_way(int descriptor) {
  const int moved = duplicate_privately(descriptor);
  if (moved < 0) return descriptor;
  close_quietly(descriptor);
  return moved;
}

void apply_open_flags(int descriptor, bool close_on_exec, bool nonblocking) {
  if (!close_on_exec) quiet_syscall(SYS_fcntl, descriptor, F_SETFD, 0);
  if (nonblocking) quiet_syscall(SYS_fcntl, descriptor, F_SETFL, O_NONBLOCK);
}

}  // namespace mana::sim::host
