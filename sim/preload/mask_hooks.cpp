// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Keeping SIGSEGV out of every signal mask. A doorbell rung while it is blocked kills the process.

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <ctime>
#include <utility>

#include "sim/preload/hook.h"

namespace mana::sim::host {
namespace {

using MaskFunction = int(int, const sigset_t*, sigset_t*);
using TimerFunction = void (*)(sigval);

// What the thread asked for, and is told. A new thread starts with false.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool believes_faults_blocked = false;

const sigset_t* without_faults(const sigset_t* set, sigset_t& copy) {
  if (!set) return nullptr;
  copy = *set;
  sigdelset(&copy, SIGSEGV);
  return &copy;
}

int change_mask(Next<MaskFunction>& next, int how, const sigset_t* set, sigset_t* previous) {
  const bool names_faults = set && sigismember(set, SIGSEGV);
  sigset_t copy;
  if (const int result =
          next(how, how == SIG_UNBLOCK ? set : without_faults(set, copy), previous)) {
    return result;
  }
  if (previous && believes_faults_blocked) sigaddset(previous, SIGSEGV);
  if (names_faults || (set && how == SIG_SETMASK)) {
    believes_faults_blocked = names_faults && how != SIG_UNBLOCK;
  }
  return 0;
}

// For a thread that starts with a mask which no hook has seen. The first does, after exec.
[[gnu::constructor]] void unblock_faults() {
  sigset_t faults;
  sigset_t inherited{};
  sigemptyset(&faults);
  sigaddset(&faults, SIGSEGV);
  syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &faults, &inherited, NSIG / 8);
  believes_faults_blocked = sigismember(&inherited, SIGSEGV);
}

// libc runs a SIGEV_THREAD timer's function with every signal blocked; its other notification
// threads block none. Each such function gets a wrapper for good, since a record per timer could
// never be freed: a thread may still start after timer_delete().
constinit std::array<std::atomic<TimerFunction>, 64> timer_functions{};

template <size_t Slot>
void run_timer_function(sigval value) {
  unblock_faults();
  timer_functions[Slot].load()(value);
}

template <size_t... Slots>
TimerFunction wrap_timer_function(TimerFunction function, std::index_sequence<Slots...> /*slots*/) {
  static constexpr std::array kWrappers{run_timer_function<Slots>...};
  for (size_t slot = 0; slot < kWrappers.size(); ++slot) {
    TimerFunction held = nullptr;
    if (timer_functions[slot].compare_exchange_strong(held, function) || held == function) {
      return kWrappers[slot];
    }
  }
  return function;
}

}  // namespace

MANA_HOOK(int, sigprocmask, (int how, const sigset_t* set, sigset_t* previous)) {
  return change_mask(next_sigprocmask, how, set, previous);
}

MANA_HOOK(int, pthread_sigmask, (int how, const sigset_t* set, sigset_t* previous)) {
  return change_mask(next_pthread_sigmask, how, set, previous);
}

MANA_HOOK(int, pthread_attr_setsigmask_np, (pthread_attr_t * attributes, const sigset_t* set)) {
  sigset_t copy;
  return next_pthread_attr_setsigmask_np(attributes, without_faults(set, copy));
}

MANA_EXPORT(int, timer_create, (clockid_t clock, sigevent* event, timer_t* timer)) {
  // Before glibc 2.36, dlsym() would find the oldest version, whose timers are of another type.
  auto* const next =
      reinterpret_cast<decltype(&timer_create)>(dlvsym(RTLD_NEXT, "timer_create", "GLIBC_2.3.3"));
  if (!event || event->sigev_notify != SIGEV_THREAD) return next(clock, event, timer);
  sigevent copy = *event;
  copy.sigev_notify_function = wrap_timer_function(
      event->sigev_notify_function, std::make_index_sequence<timer_functions.size()>());
  return next(clock, &copy, timer);
}

// A handler that interrupts one of these waits runs with the wait's mask.

MANA_HOOK(int, sigsuspend, (const sigset_t* set)) {
  sigset_t copy;
  return next_sigsuspend(without_faults(set, copy));
}

MANA_HOOK(int, ppoll, (pollfd * polled, nfds_t count, const timespec* limit, const sigset_t* set)) {
  sigset_t copy;
  return next_ppoll(polled, count, limit, without_faults(set, copy));
}

MANA_HOOK(int, __ppoll_chk,
          (pollfd * polled, nfds_t count, const timespec* limit, const sigset_t* set,
           size_t room)) {
  sigset_t copy;
  return next___ppoll_chk(polled, count, limit, without_faults(set, copy), room);
}

MANA_HOOK(int, pselect,
          (int count, fd_set* readable, fd_set* writable, fd_set* failed, const timespec* limit,
           const sigset_t* set)) {
  sigset_t copy;
  return next_pselect(count, readable, writable, failed, limit, without_faults(set, copy));
}

MANA_HOOK(int, epoll_pwait,
          (int epoll, epoll_event* events, int room, int limit_ms, const sigset_t* set)) {
  sigset_t copy;
  return next_epoll_pwait(epoll, events, room, limit_ms, without_faults(set, copy));
}

MANA_HOOK(int, epoll_pwait2,
          (int epoll, epoll_event* events, int room, const timespec* limit, const sigset_t* set)) {
  sigset_t copy;
  return next_epoll_pwait2(epoll, events, room, limit, without_faults(set, copy));
}

}  // namespace mana::sim::host
