// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/preload/connection.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "sim/preload/descriptors.h"
#include "sim/preload/settings.h"
#include "sim/protocol/fabric.h"
#include "sim/protocol/socket.h"

namespace mana::sim::host {
namespace {

constexpr mode_t kSocketMode = S_IFSOCK | ACCESSPERMS;

// Not a pthread mutex, which would show ThreadSanitizer an order between threads that real system
// calls do not give, and so hide the program's races.
constinit std::atomic<int> connection_locked = 0;
constinit std::atomic<int> connection = kNoDescriptor;
constinit uint64_t connection_inode = 0;

class CriticalSection {
 public:
  CriticalSection() {
    sigset_t all;
    sigfillset(&all);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &saved_mask_, NSIG / 8);
    while (connection_locked.exchange(1, std::memory_order_acquire)) {
      syscall(SYS_futex, &connection_locked, FUTEX_WAIT_PRIVATE, 1, nullptr);
    }
  }
  CriticalSection(const CriticalSection&) = delete;
  CriticalSection& operator=(const CriticalSection&) = delete;
  ~CriticalSection() {
    connection_locked.store(0, std::memory_order_release);
    syscall(SYS_futex, &connection_locked, FUTEX_WAKE_PRIVATE, 1);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &saved_mask_, nullptr, NSIG / 8);
    errno = saved_errno_;
  }

 private:
  int saved_errno_ = errno;
  sigset_t saved_mask_{};
};

// The program may have closed the descriptor, and reused its number.
bool is_connected() {
  return connection >= 0 && inode_with_mode(connection, kSocketMode) == connection_inode;
}

// The daemon takes the end of the connection for the end of the process, so a child must not keep
// its parent's.
void leave_parents_connection() {
  if (is_connected()) close_quietly(connection);
  connection = kNoDescriptor;
  connection_locked = 0;
}

[[gnu::constructor]] void follow_forks() {
  pthread_atfork(nullptr, nullptr, leave_parents_connection);
}

// Maps a page at a random address, where no other program image will have one. The daemon touches
// it first in every transfer, so that none can reach a successor after exec or under the same pid.
uint64_t make_image_mark() {
  constexpr size_t kPageBytes = 4096;
  constexpr uint64_t kRegion = uint64_t{1} << 45;
  uint64_t random = 0;
  syscall(SYS_getrandom, &random, sizeof random, 0);
  const uint64_t hint = kRegion + random % kRegion / kPageBytes * kPageBytes;
  const long page = syscall(SYS_mmap, hint, kPageBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  syscall(SYS_madvise, page, kPageBytes, MADV_DONTFORK);
  return page;
}

int open_quietly(const char* path, int flags) {
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC));
}

Answer exchange_with_daemon(int socket, const Request& request, PassedDescriptors passed) {
  Reply reply;
  if (!send_message(socket, request, passed)) return {{.error = EIO}};
  if (const int error = receive_message(socket, reply, passed)) {
    return {{.error = error == EMFILE ? EMFILE : EIO}};
  }
  return {reply, passed[0]};
}

int say_hello(int socket) {
  ucred daemon{};
  socklen_t size_bytes = sizeof daemon;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &daemon, &size_bytes) != 0) return EIO;
  prctl(PR_SET_PTRACER, daemon.pid);  // for Yama, which admits only ancestors by default

  const PassedDescriptors views{open_quietly("/proc/self/mem", O_RDWR),
                                open_quietly("/proc/self/maps", O_RDONLY)};
  const Request hello{.call = Call::kHello,
                      .argument = strtoull(settings().run.data(), nullptr, 10),
                      .address = make_image_mark()};
  const Answer answer = exchange_with_daemon(socket, hello, views);
  for (const int view : views) close_quietly(view);
  return answer.error;
}

int connect_to_daemon() {
  sockaddr_un address{};
  if (!make_socket_address(settings().directory.data(), kProgramSocket, address)) return EIO;
  int socket = static_cast<int>(syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (socket < 0) return errno;
  socket = move_out_of_the_way(socket);
  const int error =
      syscall(SYS_connect, socket, &address, sizeof address) ? EIO : say_hello(socket);
  if (error) {
    close_quietly(socket);
    return error;
  }
  connection_inode = inode_with_mode(socket, kSocketMode).value_or(0);
  connection = socket;
  return 0;
}

}  // namespace

Answer call_daemon(Request request) {
  const CriticalSection critical;
  if (!is_connected()) {
    if (const int error = connect_to_daemon()) return {{.error = error}};
  }
  Answer answer = exchange_with_daemon(connection, request, kNonePassed);
  while (answer.wanted_descriptor != kNoDescriptor) {
    request.shown_descriptor = answer.wanted_descriptor;
    const bool is_open = syscall(SYS_fcntl, request.shown_descriptor, F_GETFD) >= 0;
    answer = exchange_with_daemon(connection, request,
                                  {is_open ? request.shown_descriptor : kNoDescriptor, -1});
  }
  return answer;
}

bool has_called_daemon() {
  return connection.load(std::memory_order_relaxed) >= 0;
}

}  // namespace mana::sim::host
