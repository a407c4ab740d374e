// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Calls on the simulated kernel's descriptors. Each goes to libc first: on one of our pipes it
// fails or yields the token, and only then is the descriptor examined. Others pay nothing.

#include <pthread.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <unistd.h>

#include <cstdarg>
#include <cstring>

#include "sim/preload/connection.h"
#include "sim/preload/descriptors.h"
#include "sim/preload/hook.h"
#include "sim/protocol/files.h"

namespace mana::sim::host {
namespace {

// Returns 0 or an errno.
int run_command(const Request& request) {
  const Answer answer = call_daemon(request);
  if (answer.descriptor != kNoDescriptor) {
    const int64_t number = answer.descriptor;
    std::memcpy(reinterpret_cast<void*>(answer.number_address), &number, answer.number_size_bytes);
  }
  return answer.error;
}

}  // namespace

// Waiting for the token is a real read of a pipe, which gives O_NONBLOCK, EINTR, SA_RESTART and
// cancellation their usual meaning.
MANA_HOOK(ssize_t, read, (int descriptor, void* buffer, size_t size_bytes)) {
  while (true) {
    const ssize_t count = next_read(descriptor, buffer, size_bytes);
    const bool is_token = count == 1 && *static_cast<char*>(buffer) == kReadableToken;
    if (!is_token && count != 0) return count;
    const auto file = inode_with_mode(descriptor, kKernelFileMode);
    if (!file) return count;

    const Answer answer = call_daemon({.call = Call::kRead,
                                       .file = *file,
                                       .address = reinterpret_cast<uintptr_t>(buffer),
                                       .size_bytes = size_bytes});
    if (!answer.error) return static_cast<ssize_t>(answer.value);
    if (answer.error != EAGAIN || size_bytes == 0) return fail_with(answer.error);
  }
}

MANA_HOOK(ssize_t, __read_chk, (int descriptor, void* buffer, size_t size_bytes, size_t room)) {
  if (size_bytes > room) return next___read_chk(descriptor, buffer, size_bytes, room);
  return hook_read(descriptor, buffer, size_bytes);
}

// Returns 0 or an errno. rdma_cm's GET_EVENT sleeps inside write().
static int run_write(int descriptor, const Request& request) {
  int error = 0;
  while ((error = run_command(request)) == EAGAIN) {
    char token = 0;
    const ssize_t taken = next_read(descriptor, &token, sizeof token);
    if (taken <= 0) return taken < 0 ? errno : EIO;
  }
  return error;
}

// On Linux a call keeps its file open, even if another thread closes the descriptor.
static int run_write_holding_file(int descriptor, const Request& request) {
  int held = duplicate_privately(descriptor);
  if (held < 0) {
    return inode_with_mode(descriptor, kKernelFileMode) ? run_write(descriptor, request) : EBADF;
  }
  int error = 0;
  pthread_cleanup_push([](void* copy) { close_quietly(*static_cast<int*>(copy)); }, &held);
  error = run_write(held, request);
  pthread_cleanup_pop(true);
  return error;
}

MANA_HOOK(ssize_t, write, (int descriptor, const void* buffer, size_t size_bytes)) {
  const int saved_errno = errno;
  const ssize_t count = next_write(descriptor, buffer, size_bytes);
  if (count >= 0 || errno != EBADF) return count;
  const auto file = inode_with_mode(descriptor, kKernelFileMode);
  if (!file) return count;

  const int error =
      run_write_holding_file(descriptor, {.call = Call::kWrite,
                                          .file = *file,
                                          .address = reinterpret_cast<uintptr_t>(buffer),
                                          .size_bytes = size_bytes});
  if (error) return fail_with(error);
  errno = saved_errno;
  return static_cast<ssize_t>(size_bytes);
}

MANA_HOOK(int, ioctl, (int descriptor, unsigned long request, ...)) {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);

  // Not passed on first: sanitizers would check the argument against a size that they guess.
  const auto file = _IOC_TYPE(request) == RDMA_IOCTL_MAGIC
                        ? inode_with_mode(descriptor, kKernelFileMode)
                        : std::nullopt;
  if (!file) return next_ioctl(descriptor, request, argument);
  const int error = run_command({.call = Call::kIoctl,
                                 .file = *file,
                                 .argument = static_cast<uint32_t>(request),
                                 .address = reinterpret_cast<uintptr_t>(argument)});
  return error ? fail_with(error) : 0;
}

// Once a device's last descriptor is closed, the program may reuse the memory it had registered.
MANA_HOOK(int, close, (int descriptor)) {
  const bool is_ours = has_called_daemon() && inode_with_mode(descriptor, kKernelFileMode);
  const int result = next_close(descriptor);
  if (is_ours) call_daemon({.call = Call::kSettle});
  return result;
}

}  // namespace mana::sim::host
