// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <sys/types.h>

#include <fstream>
#include <string>
#include <thread>

namespace mana::test {

// Returns once that thread of this process is asleep in that system call.
inline void await_system_call(pid_t thread_id, long number) {
  for (long call = -1; call != number; std::this_thread::yield()) {
    std::ifstream file("/proc/self/task/" + std::to_string(thread_id) + "/syscall");
    if (!(file >> call)) call = -1;
  }
}

}  // namespace mana::test
