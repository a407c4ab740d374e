// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Keeping SIGSEGV, which delivers the stores to doorbell pages, ours.

#include "sim/preload/action_hooks.h"

#include <csignal>

#include "sim/preload/hook.h"
#include "sim/preload/trap/trap.h"

namespace mana::sim::host {
namespace {

using SignalHandler = void (*)(int);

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

void take_over_faults() {
  install_doorbell_trap(next_sigaction.get());
}

}  // namespace mana::sim::host
