// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Mapping the doorbell page, and keeping SIGSEGV, which delivers its stores, ours.

#include <sys/mman.h>

#include <csignal>

#include "sim/preload/connection.h"
#include "sim/preload/descriptors.h"
#include "sim/preload/hook.h"
#include "sim/preload/trap/trap.h"
#include "sim/protocol/files.h"
#include "sim/protocol/socket.h"

namespace mana::sim::host {
namespace {

using SignalHandler = void (*)(int);

// If the daemon is gone, the doorbell goes nowhere, as on a device that was removed.
void send_doorbell(uintptr_t socket, uint32_t offset, Store store) {
  send_message(static_cast<int>(socket), Doorbell{store.value, offset, store.size_bytes});
}

void close_doorbell_socket(uintptr_t socket) {
  close_quietly(static_cast<int>(socket));
}

SignalHandler change_handler(Next<SignalHandler(int, SignalHandler)>& next, int number,
                             SignalHandler handler, int flags) {
  struct sigaction action {};
  struct sigaction previous {};
  action.sa_handler = handler;
  action.sa_flags = flags;
  if (number == SIGSEGV && exchange_fault_action(&action, &previous)) return previous.sa_handler;
  return next(number, handler);
}

}  // namespace

MANA_HOOK(int, sigaction,
          (int number, const struct sigaction* action, struct sigaction* previous)) {
  if (number == SIGSEGV && exchange_fault_action(action, previous)) return 0;
  if (!action || number == SIGSEGV) return next_sigaction(number, action, previous);
  struct sigaction copy = *action;
  sigdelset(&copy.sa_mask, SIGSEGV);
  return next_sigaction(number, &copy, previous);
}

MANA_HOOK(SignalHandler, signal, (int number, SignalHandler handler)) {
  return change_handler(next_signal, number, handler, SA_RESTART);
}

// What signal() means in strictly conforming C.
MANA_HOOK(SignalHandler, __sysv_signal, (int number, SignalHandler handler)) {
  return change_handler(next___sysv_signal, number, handler,
                        static_cast<int>(SA_RESETHAND | SA_NODEFER));
}

MANA_HOOK(int, munmap, (void* start, size_t size_bytes)) {
  forget_doorbell_pages(start, size_bytes, close_doorbell_socket);
  return next_munmap(start, size_bytes);
}

MANA_HOOK(void*, mmap,
          (void* start, size_t size_bytes, int protection, int flags, int descriptor,
           off_t offset)) {
  if (flags & MAP_FIXED) forget_doorbell_pages(start, size_bytes, close_doorbell_socket);
  const auto file =
      flags & MAP_ANONYMOUS ? std::nullopt : inode_with_mode(descriptor, kKernelFileMode);
  if (!file) return next_mmap(start, size_bytes, protection, flags, descriptor, offset);

  const Answer answer = call_daemon({.call = Call::kMmap,
                                     .file = *file,
                                     .argument = static_cast<uint64_t>(offset),
                                     .size_bytes = size_bytes,
                                     .shared = (flags & MAP_SHARED) != 0});
  if (answer.error) {
    errno = answer.error;
    return MAP_FAILED;
  }
  install_doorbell_trap(next_sigaction.get());
  const int socket = move_out_of_the_way(answer.descriptor);
  const int placement = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE);
  void* page = next_mmap(start, kDoorbellPageBytes, PROT_WRITE,
                         placement | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page != MAP_FAILED) {
    *static_cast<uint64_t*>(page) = kDoorbellPageMark;
    if (mprotect(page, kDoorbellPageBytes, PROT_NONE) == 0 &&
        watch_doorbell_page(page, send_doorbell, socket)) {
      return page;
    }
    next_munmap(page, kDoorbellPageBytes);
    errno = ENOMEM;
  }
  close_quietly(socket);
  return MAP_FAILED;
}
MANA_ALIAS(mmap64, mmap);

}  // namespace mana::sim::host
