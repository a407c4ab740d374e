// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The libc calls through which libibverbs, libnl and a provider reach the kernel. A program's own
// definitions come before those of any library.
#include "tests/rig/interpose.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstring>

#include "sim/preload/trap/trap.h"
#include "tests/rig/machine.h"

namespace mana::test {
namespace {

constinit MappingWatcher* mapping_watcher = nullptr;

const Descriptors::Entry* model_file(int descriptor) {
  return Machine::current() ? Machine::current()->find(descriptor) : nullptr;
}

std::optional<dev_t> model_device(const char* path) {
  return Machine::current() ? Machine::current()->device_number(path) : std::nullopt;
}

bool is_model_netlink(int descriptor) {
  return Machine::current() && Machine::current()->is_netlink_socket(descriptor);
}

int describe_device(dev_t number, struct stat* status) {
  *status = {};
  status->st_mode = S_IFCHR | 0666;
  status->st_rdev = number;
  return 0;
}

std::span<const std::byte> byte_span(const void* data, size_t size_bytes) {
  return {static_cast<const std::byte*>(data), size_bytes};
}

// libnl uses one buffer per message.
ssize_t receive_netlink(int descriptor, msghdr& message) {
  auto& replies = Machine::current()->netlink_replies(descriptor);
  if (replies.empty()) {
    errno = EAGAIN;
    return -1;
  }
  const size_t size_bytes = std::min(replies.front().size(), message.msg_iov->iov_len);
  std::memcpy(message.msg_iov->iov_base, replies.front().data(), size_bytes);
  *static_cast<sockaddr_nl*>(message.msg_name) = {.nl_family = AF_NETLINK};
  message.msg_namelen = sizeof(sockaddr_nl);
  message.msg_controllen = 0;
  message.msg_flags = size_bytes < replies.front().size() ? MSG_TRUNC : 0;
  replies.pop_front();
  return static_cast<ssize_t>(size_bytes);
}

}  // namespace

void set_mapping_watcher(MappingWatcher* watcher) {
  mapping_watcher = watcher;
}

extern "C" {

// Another kind of netlink socket serves bind(), getsockname() and the options. Nothing is sent on
// it.
int socket(int domain, int type, int protocol) noexcept {
  const bool modelled = Machine::current() && domain == AF_NETLINK && protocol == NETLINK_RDMA;
  const int descriptor = MANA_NEXT(socket)(domain, type, modelled ? NETLINK_ROUTE : protocol);
  if (modelled && descriptor >= 0) Machine::current()->add_netlink_socket(descriptor);
  return descriptor;
}

ssize_t sendmsg(int descriptor, const msghdr* message, int flags) {
  if (!is_model_netlink(descriptor)) return MANA_NEXT(sendmsg)(descriptor, message, flags);
  const auto request = byte_span(message->msg_iov->iov_base, message->msg_iov->iov_len);
  Machine::current()->send_netlink(descriptor, request);
  return std::ssize(request);
}

ssize_t recvmsg(int descriptor, msghdr* message, int flags) {
  if (!is_model_netlink(descriptor)) return MANA_NEXT(recvmsg)(descriptor, message, flags);
  return receive_netlink(descriptor, *message);
}

int stat(const char* path, struct stat* status) noexcept {
  if (const auto number = model_device(path)) return describe_device(*number, status);
  return MANA_NEXT(stat)(path, status);
}

int fstat(int descriptor, struct stat* status) noexcept {
  const Descriptors::Entry* entry = model_file(descriptor);
  if (entry && entry->device_number) return describe_device(*entry->device_number, status);
  return MANA_NEXT(fstat)(descriptor, status);
}

// A libibverbs built for a glibc before 2.33 calls these two.
int __xstat(int /*version*/, const char* path, struct stat* status) {
  return stat(path, status);
}

int __fxstat(int /*version*/, int descriptor, struct stat* status) {
  return fstat(descriptor, status);
}

int open(const char* path, int flags, ...) {
  if (model_device(path)) return Machine::current()->open_device(path);
  va_list arguments;
  va_start(arguments, flags);
  const mode_t mode = __OPEN_NEEDS_MODE(flags) ? va_arg(arguments, mode_t) : 0;
  va_end(arguments);
  return MANA_NEXT(open)(path, flags, mode);
}

int close(int descriptor) {
  if (Machine::current()) Machine::current()->forget(descriptor);
  return MANA_NEXT(close)(descriptor);
}

int ioctl(int descriptor, unsigned long request, ...) noexcept {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  const Descriptors::Entry* entry = model_file(descriptor);
  if (!entry) return MANA_NEXT(ioctl)(descriptor, request, argument);
  return Machine::current()->ioctl(entry->file, request, argument);
}

ssize_t write(int descriptor, const void* data, size_t size_bytes) {
  const Descriptors::Entry* entry = model_file(descriptor);
  if (!entry) return MANA_NEXT(write)(descriptor, data, size_bytes);
  return Machine::current()->write(entry->file, byte_span(data, size_bytes));
}

ssize_t read(int descriptor, void* data, size_t size_bytes) {
  if (!model_file(descriptor)) return MANA_NEXT(read)(descriptor, data, size_bytes);
  return Machine::current()->read(descriptor, {static_cast<std::byte*>(data), size_bytes});
}

void* mmap(void* hint, size_t size_bytes, int protection, int flags, int descriptor,
           off_t offset) noexcept {
  const void* caller = __builtin_return_address(0);
  if (mapping_watcher && !mapping_watcher->may_map(caller)) {
    errno = ENOMEM;
    return MAP_FAILED;
  }
  const Descriptors::Entry* entry = model_file(descriptor);
  void* start = entry ? Machine::current()->map_doorbell_page(entry->file, offset, size_bytes,
                                                              flags & MAP_SHARED)
                      : MANA_NEXT(mmap)(hint, size_bytes, protection, flags, descriptor, offset);
  if (mapping_watcher && start != MAP_FAILED) mapping_watcher->mapped(caller, start, size_bytes);
  return start;
}

int munmap(void* start, size_t size_bytes) noexcept {
  if (mapping_watcher) mapping_watcher->unmapped(start, size_bytes);
  sim::forget_doorbell_pages(start, size_bytes);
  return MANA_NEXT(munmap)(start, size_bytes);
}

}  // extern "C"
}  // namespace mana::test
