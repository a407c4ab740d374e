// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/rig/lockstep.h"

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "tests/rig/interpose.h"
#include "tests/rig/machine.h"

namespace mana::test::lockstep {
namespace {

enum class Turn { kProviders, kTests, kOver };

constinit std::atomic<int> epoll_descriptor = -1;  // made under a rig, and so by the provider
// Whoever has the turn owns the two variables below it.
constinit std::atomic<Turn> turn = Turn::kOver;
constinit pthread_t providers_thread{};
constinit Machine* lent_machine = nullptr;

constinit thread_local bool is_providers_thread = false;

void hand_over(Turn next) {
  turn = next;
  turn.notify_all();
}

// Gives false if there is no thread, or if the caller does not direct it.
bool wait_until_parked() {
  if (!Machine::current() || is_providers_thread || epoll_descriptor < 0) return false;
  turn.wait(Turn::kProviders);
  return turn == Turn::kTests;
}

}  // namespace

bool run_providers_thread() {
  pollfd request{.fd = epoll_descriptor, .events = POLLIN};
  if (!wait_until_parked() || MANA_NEXT(poll)(&request, 1, 0) != 1) return false;
  lent_machine = Machine::current();
  hand_over(Turn::kProviders);
  turn.wait(Turn::kProviders);
  return true;
}

void forget(int descriptor) {
  if (descriptor == epoll_descriptor) epoll_descriptor = -1;
}

extern "C" {

int epoll_create1(int flags) noexcept {
  const int descriptor = MANA_NEXT(epoll_create1)(flags);
  if (Machine::current() && epoll_descriptor < 0) {
    lent_machine = nullptr;
    turn = Turn::kProviders;
    epoll_descriptor = descriptor;
  }
  return descriptor;
}

int epoll_wait(int descriptor, epoll_event* events, int room, int limit_ms) {
  while (descriptor == epoll_descriptor && turn != Turn::kOver) {
    if (Machine::current()) {
      if (const int count = MANA_NEXT(epoll_wait)(descriptor, events, room, 0)) return count;
    }
    Machine::borrow(nullptr);
    providers_thread = pthread_self();
    is_providers_thread = true;
    hand_over(Turn::kTests);
    turn.wait(Turn::kTests);
    if (turn == Turn::kProviders) Machine::borrow(lent_machine);
  }
  return MANA_NEXT(epoll_wait)(descriptor, events, room, limit_ms);
}

int pthread_join(pthread_t thread, void** result) {
  if (wait_until_parked() && pthread_equal(thread, providers_thread)) hand_over(Turn::kOver);
  return MANA_NEXT(pthread_join)(thread, result);
}

// Only the models make their own files readable. Any other may be waiting for the thread.
int poll(pollfd* requests, nfds_t count, int limit_ms) {
  const Machine* machine = Machine::current();
  if (machine && std::any_of(requests, requests + count,
                             [&](const pollfd& request) { return !machine->find(request.fd); })) {
    run_providers_thread();
  }
  return MANA_NEXT(poll)(requests, count, limit_ms);
}

// What _FORTIFY_SOURCE makes of poll().
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
int __poll_chk(pollfd* requests, nfds_t count, int limit_ms, size_t room_bytes) {
  if (count > room_bytes / sizeof *requests) std::abort();
  return poll(requests, count, limit_ms);
}

}  // extern "C"
}  // namespace mana::test::lockstep
