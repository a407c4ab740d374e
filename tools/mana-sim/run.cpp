// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-sim/run.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "tools/mana-sim/connection.h"
#include "tools/mana-sim/debugger.h"

namespace mana::sim::host {
namespace {

// The command's process. It gets the signals that are sent to us, and dies if we are killed.
class Command {
 public:
  // `inherited` stays open in the command and its children.
  Command(const std::vector<std::string>& words, int inherited) {
    sigset_t caught;
    sigset_t original_mask;
    sigemptyset(&caught);
    for (const int number :
         {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM}) {
      sigaddset(&caught, number);
    }
    signals_ = Descriptor(checked(signalfd(-1, &caught, SFD_CLOEXEC), "cannot catch signals"));
    sigaddset(&caught, SIGPIPE);
    sigprocmask(SIG_BLOCK, &caught, &original_mask);
    const sighandler_t original_on_child = signal(SIGCHLD, SIG_DFL);  // if ignored, no status

    const pid_t parent = getpid();
    pid_ = checked(fork(), "cannot start the command");
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(kExitRunFailed);
    signal(SIGCHLD, original_on_child);
    sigprocmask(SIG_SETMASK, &original_mask, nullptr);
    constexpr int kOutOfTheWay = 700;  // of the numbers that shells and programs use
    if (fcntl(inherited, F_DUPFD, kOutOfTheWay) < 0) fcntl(inherited, F_SETFD, 0);
    execute(words);
  }

  int signal_descriptor() const { return signals_.get(); }

  // Handles one signal. Returns the exit status, as a shell gives it, once the command has ended.
  std::optional<int> handle_signal() const {
    signalfd_siginfo info{};
    checked(read(signals_.get(), &info, sizeof info), "cannot read a signal");
    // The terminal's keys signal the whole process group, so the command has those already.
    const bool is_from_keyboard =
        info.ssi_code == SI_KERNEL && (info.ssi_signo == SIGINT || info.ssi_signo == SIGQUIT);
    if (info.ssi_signo != SIGCHLD && !is_from_keyboard) {
      kill(pid_, static_cast<int>(info.ssi_signo));
    }
    int status = 0;
    if (waitpid(pid_, &status, WNOHANG) != pid_) return std::nullopt;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }

 private:
  [[noreturn]] static void execute(std::vector<std::string> words) {
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    execvp(arguments[0], arguments.data());
    const int error = errno;
    say(fmt::format("cannot run '{}': {}", words[0], std::strerror(error)));
    _exit(error == ENOENT ? kExitNotFound : kExitCannotExecute);
  }

  Descriptor signals_;
  pid_t pid_;
};

class Run {
 public:
  explicit Run(const RunOptions& options)
      : options_(options),
        libraries_(find_libraries(options.provider)),
        directory_(FabricDirectory::of_fabric(options.fabric)),
        connection_(Connection::to_fabric(directory_, options.fabric_options)),
        log_(directory_) {
    connection_.on_report([this](const ControlMessage& report) { handle(report); });
  }

  int execute() {
    int status = 0;
    try {
      status = supervise(start_command());
    } catch (...) {
      leave();
      throw;
    }
    leave();
    status = watch_.conclude(status, "the provider");
    return options_.watch.strict && has_daemon_failed_ ? kExitStrict : status;
  }

 private:
  Command start_command() {
    watch_.start_capture();
    connection_.ask(Topic::kJoin, body_of(JoinRequest{options_.watch.trace,
                                                      options_.watch.capture_path.has_value()}));
    // Keeps the fabric for children that outlive the command.
    const std::optional<Connection> hold = Connection::to_running(directory_);
    if (!hold) throw std::runtime_error("the daemon ended before the command could start");
    export_surroundings(
        {options_.fabric, directory_, connection_.run_number(), libraries_, options_.provider});
    return {prepare_if_debugger(options_.command), hold->descriptor()};
  }

  int supervise(const Command& command) {
    std::array<pollfd, 2> sources{{{.fd = connection_.descriptor(), .events = POLLIN},
                                   {.fd = command.signal_descriptor(), .events = POLLIN}}};
    auto& [daemon, signals] = sources;
    while (true) {
      if (poll(sources.data(), sources.size(), -1) < 0) continue;
      if (daemon.revents && !connection_.receive_reports()) {
        daemon.fd = -1;
        lose_daemon();
      }
      watch_.flush_capture();
      if (!signals.revents) continue;
      if (const std::optional<int> status = command.handle_signal()) return *status;
    }
  }

  void handle(const ControlMessage& report) {
    if (report.topic == Topic::kFrame) {
      watch_.capture(report.body);
    } else if (report.topic == Topic::kViolation) {
      watch_.violation(report.body);
    } else {
      say(report.body);
    }
  }

  void lose_daemon() {
    has_daemon_failed_ = true;
    connection_.await_end();
    log_.show();
    say("the daemon has ended, and the device is gone with it");
    directory_.remove_if_abandoned();
  }

  // When the last run returns, nothing of the fabric is left.
  void leave() {
    if (has_daemon_failed_) return;
    const std::optional<std::string> answer = connection_.ask(Topic::kLeave);
    if (!answer) return lose_daemon();
    if (!ControlMessage{Topic::kDone, *answer}.as<Farewell>().was_last) return;
    connection_.await_end();
    has_daemon_failed_ = log_.show();
  }

  const RunOptions& options_;
  std::string libraries_;
  FabricDirectory directory_;
  Connection connection_;
  DaemonLog log_;
  Watch watch_{options_.watch};
  bool has_daemon_failed_ = false;
};

}  // namespace

int run(const RunOptions& options) {
  return Run(options).execute();
}

}  // namespace mana::sim::host
