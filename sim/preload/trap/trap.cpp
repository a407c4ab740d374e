// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/preload/trap/trap.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <span>

namespace mana::sim {
namespace {

// Nothing here takes a lock: the handler may interrupt any of it, and a thread may fork meanwhile.
struct WatchedPage {
  static constexpr uintptr_t kFree = 0;
  static constexpr uintptr_t kClaimed = 1;

  std::atomic<uintptr_t> address{kFree};  // its release store publishes the other members
  DoorbellSink sink = nullptr;
  uintptr_t cookie = 0;
};

constinit std::array<WatchedPage, 4096> page_table;
constinit std::atomic<size_t> page_slots_used = 0;

// The program's action for SIGSEGV. A change fills a fresh slot and then points to it.
constinit std::array<struct sigaction, 16> action_slots{};
constinit std::atomic<unsigned> action_changes = 0;
constinit std::atomic<const struct sigaction*> program_action = nullptr;
constinit std::atomic<SigactionFunction> set_real_action = nullptr;

std::span<WatchedPage> watched_pages() {
  return std::span(page_table).first(std::min(page_slots_used.load(), page_table.size()));
}

bool deliver_doorbell(uintptr_t address, ucontext_t& context) {
  const uintptr_t offset = address % kDoorbellPageBytes;
  if (address == offset) return false;  // a null pointer would match the free slots
  for (const WatchedPage& page : watched_pages()) {
    if (page.address.load(std::memory_order_acquire) != address - offset) continue;
    const std::optional<Store> store = step_over_store(context);
    if (store) page.sink(page.cookie, offset, *store);
    return store.has_value();
  }
  return false;
}

// Does what the kernel would have done with the program's action.
void pass_to_program(siginfo_t* info, ucontext_t& context) {
  const struct sigaction action = *program_action.load();
  const struct sigaction default_action {};
  const bool was_sent = info->si_code <= 0;  // by kill(); a fault happens again on return
  if (action.sa_handler == SIG_IGN && was_sent) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    set_real_action.load()(SIGSEGV, &default_action, nullptr);
    if (was_sent) raise(SIGSEGV);
    return;
  }
  if (action.sa_flags & SA_RESETHAND) exchange_fault_action(&default_action, nullptr);

  // SIGSEGV stays unblocked, since the handler may ring a doorbell or leave by longjmp().
  sigset_t mask;
  sigorset(&mask, &context.uc_sigmask, &action.sa_mask);
  sigdelset(&mask, SIGSEGV);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, NSIG / 8);
  if (action.sa_flags & SA_SIGINFO) {
    action.sa_sigaction(SIGSEGV, info, &context);
  } else {
    action.sa_handler(SIGSEGV);
  }
}

void on_fault(int /*signal*/, siginfo_t* info, void* interrupted) {
  auto& context = *static_cast<ucontext_t*>(interrupted);
  const int saved_errno = errno;
  const bool delivered = info->si_code == SEGV_ACCERR &&
                         deliver_doorbell(reinterpret_cast<uintptr_t>(info->si_addr), context);
  errno = saved_errno;
  if (!delivered) pass_to_program(info, context);
}

const struct sigaction* adopt(const struct sigaction& action) {
  struct sigaction& slot = action_slots[action_changes++ % action_slots.size()];
  slot = action;
  const struct sigaction* previous = program_action.exchange(&slot);

  // A handler for stack overflows needs its alternate stack, and so then does ours.
  struct sigaction ours {};
  ours.sa_sigaction = on_fault;
  ours.sa_flags = SA_SIGINFO | (action.sa_flags & (SA_ONSTACK | SA_RESTART));
  sigfillset(&ours.sa_mask);
  set_real_action.load()(SIGSEGV, &ours, nullptr);
  return previous;
}

}  // namespace

void install_doorbell_trap(SigactionFunction set_action) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  set_real_action = set_action;
  pthread_once(&once, [] {
    struct sigaction current {};
    set_real_action.load()(SIGSEGV, nullptr, &current);
    adopt(current);
  });
}

bool exchange_fault_action(const struct sigaction* action, struct sigaction* previous) {
  const struct sigaction* current = program_action.load();
  if (!current) return false;
  if (action) current = adopt(*action);
  if (previous) *previous = *current;
  return true;
}

bool watch_doorbell_page(void* page, DoorbellSink sink, uintptr_t cookie) {
  do {
    for (WatchedPage& slot : watched_pages()) {
      uintptr_t expected = WatchedPage::kFree;
      if (!slot.address.compare_exchange_strong(expected, WatchedPage::kClaimed)) continue;
      slot.sink = sink;
      slot.cookie = cookie;
      slot.address.store(reinterpret_cast<uintptr_t>(page), std::memory_order_release);
      return true;
    }
  } while (page_slots_used++ < page_table.size());
  return false;
}

void forget_doorbell_pages(void* start, size_t size_bytes, void (*release)(uintptr_t)) {
  for (WatchedPage& slot : watched_pages()) {
    uintptr_t address = slot.address.load(std::memory_order_acquire);
    if (address <= WatchedPage::kClaimed) continue;
    if (address - reinterpret_cast<uintptr_t>(start) >= size_bytes) continue;
    const uintptr_t cookie = slot.cookie;
    if (slot.address.compare_exchange_strong(address, WatchedPage::kFree) && release) {
      release(cookie);
    }
  }
}

}  // namespace mana::sim
