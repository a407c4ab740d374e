// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/soft/thread.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "providers/mana/datapath/base/heap.h"
#include "providers/mana/kernel/threads.h"

namespace mana::soft {
namespace {

struct Watcher {
  Callback callback;
  void* owner;
};

// One life of the thread. The next may begin while this one is still being joined.
struct Run {
  int epoll_fd = -1;
  int stop_fd = -1;
  pthread_t thread{};

  void close_descriptors() const {
    if (epoll_fd >= 0) close(epoll_fd);
    if (stop_fd >= 0) close(stop_fd);
  }
};

// This has no destructor, because the thread may still be running while the process exits.
struct Registry {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;  // guards the rest; no callback runs under it
  pthread_cond_t changed = PTHREAD_COND_INITIALIZER;  // `serving` or `forks` has
  Run run;
  Watcher* watchers = nullptr;  // indexed by descriptor
  size_t capacity = 0;
  size_t count = 0;
  int serving = -1;    // the descriptor whose callback is running
  unsigned forks = 0;  // how many threads are waiting to fork

  void lock() { pthread_mutex_lock(&mutex); }
  void unlock() { pthread_mutex_unlock(&mutex); }
  void wait() { pthread_cond_wait(&changed, &mutex); }
  bool watches(int fd) const { return size_t(fd) < capacity && watchers[fd].callback; }
};

constinit Registry registry;

// Gives false if the run of `epoll_fd` is over. epoll names a descriptor and not its watcher, which
// may have gone since epoll_wait returned.
bool serve(int epoll_fd, int fd) {
  registry.lock();
  while (registry.forks != 0) registry.wait();
  const bool current = registry.run.epoll_fd == epoll_fd;
  if (current && registry.watches(fd)) {
    const Watcher watcher = registry.watchers[fd];
    registry.serving = fd;
    registry.unlock();
    watcher.callback(watcher.owner);
    registry.lock();
    registry.serving = -1;
    pthread_cond_broadcast(&registry.changed);
  }
  registry.unlock();
  return current;
}

void* run_thread(void* argument) {
  pthread_setname_np(pthread_self(), "libmana");
  const int epoll_fd = int(reinterpret_cast<intptr_t>(argument));
  for (;;) {
    epoll_event ready{};
    // A debugger interrupts the wait. Any other failure means that the program closed `epoll_fd`.
    if (epoll_wait(epoll_fd, &ready, 1, -1) == 1 ? !serve(epoll_fd, ready.data.fd) : errno != EINTR)
      return nullptr;
  }
}

int add_to_epoll(int epoll_fd, int fd, uint32_t events) {
  epoll_event wanted{.events = events, .data = {.fd = fd}};
  return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &wanted) == 0 ? 0 : errno;
}

int start(Run& run, int fd, uint32_t events) {
  if ((run.epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0) return errno;
  if ((run.stop_fd = eventfd(0, EFD_CLOEXEC)) < 0) return errno;
  if (const int error = add_to_epoll(run.epoll_fd, run.stop_fd, EPOLLIN)) return error;
  if (const int error = add_to_epoll(run.epoll_fd, fd, events)) return error;

  // The thread inherits the mask, so that no signal can reach it even while it starts.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const int error = pthread_create(&run.thread, nullptr, run_thread,
                                   reinterpret_cast<void*>(intptr_t{run.epoll_fd}));
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return error;
}

bool make_room_for(int fd) {
  if (size_t(fd) < registry.capacity) return true;
  const size_t capacity = 2 * size_t(fd) + 1;
  OwnedArray<Watcher> larger = make_zeroed_array<Watcher>(capacity);
  if (!larger) return false;
  std::copy_n(registry.watchers, registry.capacity, larger.get());
  std::free(std::exchange(registry.watchers, larger.release()));
  registry.capacity = capacity;
  return true;
}

// Leaves the registry without watchers, and gives the run that has served them.
Run clear_registry() {
  std::free(std::exchange(registry.watchers, nullptr));
  registry.capacity = registry.count = 0;
  return std::exchange(registry.run, {});
}

// A program may close all its descriptors and start afresh. The run's numbers may then name other
// files, and nothing can wake its thread, so all that is left to do is to forget both.
void forget_run_if_closed() {
  while (registry.count != 0) {
    const Run& run = registry.run;
    epoll_event unchanged{.events = EPOLLIN, .data = {.fd = run.stop_fd}};
    if (epoll_ctl(run.epoll_fd, EPOLL_CTL_MOD, run.stop_fd, &unchanged) == 0) return;
    if (registry.serving >= 0) {
      registry.wait();
    } else {
      pthread_detach(clear_registry().thread);
    }
  }
}

// A callback may hold locks, which nobody would release in the child.
void prepare_fork() {
  const kernel::Uncancellable uncancellable;
  registry.lock();
  ++registry.forks;
  while (registry.serving >= 0) registry.wait();
}

void resume_in_parent() {
  --registry.forks;
  pthread_cond_broadcast(&registry.changed);
  registry.unlock();
}

// The epoll instance is shared with the parent, so the child must not remove anything from it.
void reset_in_child() {
  const kernel::Uncancellable uncancellable;
  clear_registry().close_descriptors();
  registry.forks = 0;
  pthread_cond_init(&registry.changed, nullptr);  // its waiters were the parent's threads
  registry.unlock();
}

int follow_forks() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  static constinit int error = 0;
  pthread_once(&once,
               [] { error = pthread_atfork(prepare_fork, resume_in_parent, reset_in_child); });
  return error;
}

}  // namespace

int watch(int fd, Callback callback, void* owner, uint32_t events) {
  if (fd < 0) return EBADF;
  if (const int error = follow_forks()) return error;
  const kernel::Uncancellable uncancellable;
  registry.lock();
  forget_run_if_closed();
  const int error = !make_room_for(fd)    ? ENOMEM
                    : registry.count == 0 ? start(registry.run, fd, events)
                                          : add_to_epoll(registry.run.epoll_fd, fd, events);
  if (error == 0) {
    registry.watchers[fd] = {callback, owner};
    ++registry.count;
  } else if (registry.count == 0) {
    clear_registry().close_descriptors();
  }
  registry.unlock();
  return error;
}

void unwatch(int fd) {
  const kernel::Uncancellable uncancellable;
  Run ended;
  registry.lock();
  forget_run_if_closed();
  if (registry.watches(fd)) {
    epoll_ctl(registry.run.epoll_fd, EPOLL_CTL_DEL, fd, nullptr);
    registry.watchers[fd] = {};
    while (registry.serving == fd) registry.wait();
    if (--registry.count == 0) ended = clear_registry();
  }
  registry.unlock();
  if (ended.epoll_fd < 0) return;
  eventfd_write(ended.stop_fd, 1);
  pthread_join(ended.thread, nullptr);
  ended.close_descriptors();
}

}  // namespace mana::soft
