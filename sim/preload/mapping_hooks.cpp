// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Mapping and unmapping the doorbell page.
//
// UCX, Open MPI and libfabric watch the address space for their registration caches. They overwrite
// the start of mmap() and munmap(), be those libc's or the hooks here, with a jump to their own,
// and make the system call through syscall(). So that function is a way in as well, and nothing
// here calls another hook, which may no longer be what it was.

#include <sys/mman.h>

#include <cstdarg>

#include "sim/preload/action_hooks.h"
#include "sim/preload/connection.h"
#include "sim/preload/descriptors.h"
#include "sim/preload/hook.h"
#include "sim/preload/trap/trap.h"
#include "sim/protocol/files.h"
#include "sim/protocol/socket.h"

namespace mana::sim::host {
namespace {

using SyscallArguments = std::array<long, 6>;

// libc's syscall(). An allocator may call that before dlsym() could find it for us.
long enter_kernel(long number, const SyscallArguments& arguments) {
  constexpr long kLastError = 4095;
  asm volatile("mov %4, %%r10; mov %5, %%r8; mov %6, %%r9; syscall"
               : "+a"(number)
               : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "m"(arguments[3]),
                 "m"(arguments[4]), "m"(arguments[5])
               : "rcx", "r8", "r9", "r10", "r11", "memory");
  return number < 0 && number >= -kLastError ? fail_with(static_cast<int>(-number)) : number;
}

// If the daemon is gone, the doorbell goes nowhere, as on a device that was removed.
void send_doorbell(uintptr_t socket, uint32_t offset, Store store) {
  send_message(static_cast<int>(socket), Doorbell{store.value, offset, store.size_bytes});
}

void forget_pages(void* start, size_t size_bytes) {
  forget_doorbell_pages(start, size_bytes,
                        [](uintptr_t socket) { close_quietly(static_cast<int>(socket)); });
}

// Takes the socket, to which the page's stores will go.
void* map_trapping_page(void* start, int flags, int socket) {
  take_over_faults();
  const int placement = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE);
  const long address =
      enter_kernel(SYS_mmap, {reinterpret_cast<long>(start), kDoorbellPageBytes, PROT_WRITE,
                              placement | MAP_PRIVATE | MAP_ANONYMOUS, kNoDescriptor});
  auto* page = reinterpret_cast<uint64_t*>(address);
  if (page != MAP_FAILED) {
    *page = kDoorbellPageMark;
    if (mprotect(page, kDoorbellPageBytes, PROT_NONE) == 0 &&
        watch_doorbell_page(page, send_doorbell, socket)) {
      return page;
    }
    enter_kernel(SYS_munmap, {address, kDoorbellPageBytes});
    errno = ENOMEM;
  }
  close_quietly(socket);
  return MAP_FAILED;
}

// The result of an mmap() that concerns the simulator. Any other is left to the caller.
std::optional<void*> intercept_mapping(void* start, size_t size_bytes, int flags, int descriptor,
                                       off_t offset) {
  if (flags & MAP_FIXED) forget_pages(start, size_bytes);
  const auto file =
      flags & MAP_ANONYMOUS ? std::nullopt : inode_with_mode(descriptor, kKernelFileMode);
  if (!file) return std::nullopt;

  const Answer answer = call_daemon({.call = Call::kMmap,
                                     .file = *file,
                                     .argument = static_cast<uint64_t>(offset),
                                     .size_bytes = size_bytes,
                                     .shared = (flags & MAP_SHARED) != 0});
  if (answer.error) {
    errno = answer.error;
    return MAP_FAILED;
  }
  return map_trapping_page(start, flags, move_out_of_the_way(answer.descriptor));
}

}  // namespace

MANA_HOOK(int, munmap, (void* start, size_t size_bytes)) {
  forget_pages(start, size_bytes);
  return next_munmap(start, size_bytes);
}

MANA_HOOK(void*, mmap,
          (void* start, size_t size_bytes, int protection, int flags, int descriptor,
           off_t offset)) {
  const auto page = intercept_mapping(start, size_bytes, flags, descriptor, offset);
  return page ? *page : next_mmap(start, size_bytes, protection, flags, descriptor, offset);
}
MANA_ALIAS(mmap64, mmap);

// As in libc, six arguments are passed on, however many there are.
MANA_EXPORT(long, syscall, (long number, ...)) {
  SyscallArguments arguments;
  va_list list;
  va_start(list, number);
  for (long& argument : arguments) argument = va_arg(list, long);
  va_end(list);

  const auto [address, size_bytes, protection, flags, descriptor, offset] = arguments;
  void* const start = reinterpret_cast<void*>(address);
  if (number == SYS_munmap) forget_pages(start, size_bytes);
  if (number == SYS_mmap) {
    const auto page = intercept_mapping(start, size_bytes, static_cast<int>(flags),
                                        static_cast<int>(descriptor), offset);
    if (page) return reinterpret_cast<long>(*page);
  }
  return enter_kernel(number, arguments);
}

}  // namespace mana::sim::host
