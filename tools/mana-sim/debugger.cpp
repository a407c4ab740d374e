// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-sim/debugger.h"

#include <fmt/format.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "sim/protocol/files.h"

namespace mana::sim::host {

std::vector<std::string> prepare_if_debugger(std::vector<std::string> command) {
  const std::filesystem::path name = std::filesystem::path(command.front()).filename();
  if (name != "gdb" && name != "gdb-multiarch") return command;

  const std::string is_real_fault = fmt::format(
      "$_siginfo.si_code != {} || "
      "*(long *)((long)$_siginfo._sifields._sigfault.si_addr & -4096) != {:#x}",
      static_cast<int>(SEGV_ACCERR), kDoorbellPageMark);
  const std::array<std::string, 5> steps{
      "set architecture i386:x86-64",  // gives the condition its types, as no program is loaded yet
      "handle SIGSEGV nostop noprint pass", "catch signal SIGSEGV",
      "condition $bpnum " + is_real_fault, "set architecture auto"};
  auto next = command.begin() + 1;
  for (const std::string& step : steps) next = command.insert(next, {"-iex", step}) + 2;
  return command;
}

}  // namespace mana::sim::host
