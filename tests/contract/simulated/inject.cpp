// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/contract/simulated/inject.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <stdexcept>

#include "tests/support/handles.h"

namespace mana::test {

void run_program(std::vector<std::string> words) {
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  pid_t pid = 0;
  check(posix_spawnp(&pid, arguments[0], nullptr, nullptr, arguments.data(), environ),
        arguments[0]);
  int status = 0;
  if (waitpid(pid, &status, 0) != pid || status != 0)
    throw std::runtime_error(words[0] + " failed");
}

void inject(const std::string& event, const std::vector<std::string>& options) {
  std::vector<std::string> words{MANA_SIM_PROGRAM, "inject", event};
  words.insert(words.end(), options.begin(), options.end());
  run_program(words);
}

}  // namespace mana::test
