// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-sim/daemon_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "sim/daemon/daemon.h"
#include "sim/protocol/fabric.h"

namespace mana::sim::host {
namespace {

// All the descriptors that the daemon starts with. So it keeps none of its starter's pipes open.
enum Inherited { kOptions, kOutput, kErrors, kLock, kPrograms, kControl, kInheritedCount };

using InheritedCopies = std::array<Descriptor, kInheritedCount>;

// The copies lie above the numbers that they will get, so that no dup2() replaces one of them.
InheritedCopies copy_aside(const std::array<int, kInheritedCount>& originals) {
  InheritedCopies copies;
  std::ranges::transform(originals, copies.begin(), [](int original) {
    return Descriptor(
        checked(fcntl(original, F_DUPFD_CLOEXEC, kInheritedCount), "cannot start the daemon"));
  });
  return copies;
}

[[noreturn]] void exec_daemon(const FabricDirectory& directory, const InheritedCopies& inherited) {
  for (int number = 0; number < kInheritedCount; ++number) dup2(inherited[number].get(), number);
  closefrom(kInheritedCount);
  unsetenv("LD_PRELOAD");
  umask(S_IWGRP | S_IWOTH);
  if (chdir("/") == 0) {
    execl("/proc/self/exe", "mana-sim", kDaemonCommand.data(), directory.path().c_str(), nullptr);
  }
  perror("mana-sim: cannot start the daemon");
  _exit(EXIT_FAILURE);
}

}  // namespace

Descriptor start_daemon(const FabricDirectory& directory, Descriptor lock,
                        const FabricOptions& options) {
  const std::string log_path = directory.path() + '/' + kDaemonLog;
  const Descriptor log(checked(open(log_path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600),
                               "cannot create " + log_path));
  const Descriptor programs = directory.listen(kProgramSocket, SOCK_SEQPACKET);
  const Descriptor control = directory.listen(kControlSocket, SOCK_STREAM);
  Descriptor connection = directory.connect();

  const DescriptorPair pipe = make_pipe_to_program();
  checked(write(pipe.daemon_end.get(), &options, sizeof options), "cannot pass the options");
  const InheritedCopies inherited = copy_aside(
      {pipe.program_end.get(), log.get(), log.get(), lock.get(), programs.get(), control.get()});

  // Forks twice, so that the daemon is nobody's child and out of reach of the terminal's signals.
  const pid_t middle = checked(fork(), "cannot start the daemon");
  if (middle == 0) {
    setsid();
    if (fork() != 0) _exit(EXIT_SUCCESS);
    exec_daemon(directory, inherited);
  }
  waitpid(middle, nullptr, 0);
  return connection;
}

void become_daemon(const FabricDirectory& directory) {
  struct stat lock {};
  struct stat named {};
  FabricOptions options;
  if (fstat(kLock, &lock) != 0 || stat(directory.path().c_str(), &named) != 0 ||
      lock.st_ino != named.st_ino || read(kOptions, &options, sizeof options) != sizeof options) {
    throw std::runtime_error("only `mana-sim run` can start the daemon");
  }
  prctl(PR_SET_NAME, "mana-sim-daemon");
  serve_fabric(directory, {Descriptor(kPrograms), Descriptor(kControl)}, options);
}

}  // namespace mana::sim::host
