// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-sim/daemon_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "sim/daemon/daemon.h"
#include "sim/protocol/fabric.h"

namespace mana::sim::host {
namespace {

// All the descriptors that the daemon starts with. So it keeps none of its starter's pipes open.
enum Inherited { kOptions, kOutput, kErrors, kLock, kPrograms, kControl, kInheritedCount };

[[noreturn]] void exec_daemon(const FabricDirectory& directory,
                              std::array<int, kInheritedCount> inherited) {
  for (int& number : inherited) number = fcntl(number, F_DUPFD, kInheritedCount);
  for (int number = 0; number < kInheritedCount; ++number) dup2(inherited[number], number);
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

  // Forks twice, so that the daemon is nobody's child and out of reach of the terminal's signals.
  const pid_t middle = checked(fork(), "cannot start the daemon");
  if (middle == 0) {
    setsid();
    if (fork() != 0) _exit(EXIT_SUCCESS);
    exec_daemon(directory, {pipe.program_end.get(), log.get(), log.get(), lock.get(),
                            programs.get(), control.get()});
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
