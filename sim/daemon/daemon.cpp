// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/daemon.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>

#include "sim/daemon/clients/controllers.h"
#include "sim/daemon/clients/programs.h"
#include "sim/daemon/host/interfaces.h"
#include "sim/protocol/fabric.h"

namespace mana::sim::host {
namespace {

// Accepts the connections of the daemon's own user.
class Listener {
 public:
  using Handler = std::function<void(Descriptor, pid_t)>;

  // `turned_away` gets a connection for which there is no room, and must not keep it.
  Listener(EventLoop& loop, Descriptor socket, Handler accepted, Handler turned_away)
      : socket_(std::move(socket)),
        accepted_(std::move(accepted)),
        turned_away_(std::move(turned_away)),
        watch_(loop, socket_.get(), {.on_ready = [this] { accept_one(); }}) {}

 private:
  static Descriptor open_spare() {
    return Descriptor(checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "cannot open /dev/null"));
  }

  // Returns false if no descriptor is left.
  bool accept_for(const Handler& handler) const {
    Descriptor connection(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!connection) return errno != EMFILE;
    ucred peer{};
    socklen_t size_bytes = sizeof peer;
    if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size_bytes) == 0 &&
        peer.uid == geteuid()) {
      handler(std::move(connection), peer.pid);
    }
    return true;
  }

  void accept_one() {
    if (accept_for(accepted_)) return;
    spare_ = {};  // makes room to turn the client away, or it would wait for ever
    accept_for(turned_away_);
    spare_ = open_spare();
  }

  Descriptor socket_;
  Descriptor spare_ = open_spare();
  Handler accepted_;
  Handler turned_away_;
  EventLoop::Watch watch_;
};

// The daemon holds a descriptor for each that any program has.
void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

Descriptor catch_termination() {
  signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  return Descriptor(checked(signalfd(-1, &signals, SFD_CLOEXEC), "cannot catch signals"));
}

// Programs spin while they wait for the adapter, and may occupy every core. From Linux 6.12, a
// task with a shorter time slice than theirs preempts them when it wakes.
void ask_for_prompt_scheduling() {
  struct {
    uint32_t size_bytes = sizeof(*this);
    uint32_t policy = SCHED_OTHER;
    uint64_t flags = 0;
    int32_t nice = getpriority(PRIO_PROCESS, 0);
    uint32_t priority = 0;
    uint64_t slice_ns = 100'000;
    uint64_t deadline_ns = 0;
    uint64_t period_ns = 0;
  } attributes;  // struct sched_attr, which glibc lacks before 2.41
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void serve_fabric(const FabricDirectory& directory, DaemonSockets sockets,
                  const FabricOptions& options) {
  raise_descriptor_limit();
  ask_for_prompt_scheduling();

  EventLoop loop;
  Reports reports;
  Fabric fabric(options, reports);
  Programs programs(loop, fabric, reports, directory.path() + '/' + kTreeDirectory);
  Controllers controllers(loop, fabric, reports, programs);
  const InterfaceMonitor interfaces(loop, fabric.kernel());
  Listener for_programs(
      loop, std::move(sockets.programs),
      [&](Descriptor socket, pid_t pid) { programs.add(std::move(socket), pid); },
      [&](Descriptor, pid_t pid) { reports.note({.pid = pid}, kOutOfDescriptors); });
  Listener for_control(
      loop, std::move(sockets.control),
      [&](Descriptor socket, pid_t) { controllers.add(std::move(socket)); },
      [](Descriptor socket, pid_t) { Controllers::turn_away(std::move(socket)); });

  bool is_terminated = false;
  const Descriptor signals = catch_termination();
  const EventLoop::Watch on_signal(loop, signals.get(), {[&] { is_terminated = true; }});

  do {
    const std::optional<Duration> rest = fabric.work();
    const bool was_backed_up = reports.is_backed_up();
    controllers.flush();
    loop.poll(was_backed_up && !reports.is_backed_up() ? Duration::zero() : rest);
  } while (!is_terminated && !controllers.is_stop_requested() &&
           !(controllers.empty() && programs.empty()));
  directory.remove();
  controllers.flush();
}

}  // namespace mana::sim::host
