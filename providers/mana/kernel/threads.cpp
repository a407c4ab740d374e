// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/kernel/threads.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

namespace mana::kernel {
namespace {

bool membarrier(int command) {
  return syscall(SYS_membarrier, command, 0, 0) == 0;
}

// The deadline is absolute, so that signals can neither shorten the sleep nor prolong it for ever.
void sleep_at_least(long nanoseconds) {
  constexpr long kSecond = 1'000'000'000;
  timespec deadline{};
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  deadline.tv_nsec += nanoseconds;
  deadline.tv_sec += deadline.tv_nsec / kSecond;
  deadline.tv_nsec %= kSecond;
  while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, nullptr) == EINTR) continue;
}

}  // namespace

void fence_all_threads() {
  if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return;
  // Registering can take milliseconds, so only a process that has a QP fail pays for it.
  if (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
      membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
    return;
  }
  // A sandbox forbids the call. No CPU holds a store back for anywhere near this long.
  sleep_at_least(50'000);
}

}  // namespace mana::kernel
