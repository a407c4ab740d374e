// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/soft/events.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <utility>

#include "providers/mana/datapath/base/spin_lock.h"
#include "providers/mana/kernel/commands.h"
#include "providers/mana/kernel/libibverbs.h"
#include "providers/mana/soft/thread.h"

namespace mana::soft {
namespace {

bool is_readable(int fd) {
  pollfd request{.fd = fd, .events = POLLIN};
  return poll(&request, 1, 0) != 0;
}

// Unlike a read, this does not depend on the O_NONBLOCK that the program has chosen.
bool receive_at_once(int socket, int flags) {
  ib_uverbs_async_event_desc record{};
  return recv(socket, &record, sizeof record, flags | MSG_DONTWAIT) == sizeof record;
}

void close_if_open(int fd) {
  if (fd >= 0) close(fd);
}

}  // namespace

// libibverbs closes async_fd.
Events::~Events() {
  const kernel::Uncancellable uncancellable;
  unwatch(kernel_fd_);
  unwatch(sending_fd_);
  close_if_open(kernel_fd_);
  close_if_open(sending_fd_);
}

int Events::start_relay() {
  const kernel::Uncancellable uncancellable;
  // An old kernel has opened a file together with the context.
  if (context_.async_fd >= 0) {
    kernel_fd_ = std::exchange(context_.async_fd, -1);
  } else if (const int error = kernel::open_event_file(context_, kernel_fd_)) {
    return error;
  }
  const int error = connect_program();
  if (error) context_.async_fd = std::exchange(kernel_fd_, -1);
  return error;
}

// The child's objects report to a file of its own, of which the parent's thread reads nothing.
int Events::part_from_parent() {
  if (relaying_process_ == 0 || relaying()) return 0;
  const Guard guard(parting_mutex_);
  if (relaying()) return 0;
  int own_fd = -1;
  if (const int error = kernel::open_event_file(context_, own_fd)) return error;
  close_if_open(std::exchange(sending_fd_, -1));
  close(std::exchange(kernel_fd_, own_fd));
  std::construct_at(&mutex_);  // a thread of the parent's may have held it
  while (queue_.pop_front()) continue;
  stage_ = Stage::kNone;
  return connect_program();
}

// Makes async_fd a new socket, under its old number if it has one. Until relaying() is true, no
// other thread touches our state.
int Events::connect_program() {
  if (const int error = kernel::direct_events_to(context_, kernel_fd_)) return error;
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return errno;
  // ibv_get_async_event leads to advance(), but not if its thread is cancelled or is a child's. The
  // sending end therefore reports each read as well, by becoming writable anew.
  const Callback callback = [](void* events) { static_cast<Events*>(events)->advance(); };
  int error = watch(kernel_fd_, callback, this, EPOLLIN | EPOLLET);
  if (!error) error = watch(ends[1], callback, this, EPOLLOUT | EPOLLET);
  if (error) {
    unwatch(kernel_fd_);
    close(ends[0]);
    close(ends[1]);
    return error;
  }

  fcntl(kernel_fd_, F_SETFL, O_NONBLOCK);
  sending_fd_ = ends[1];
  if (context_.async_fd < 0) {
    context_.async_fd = ends[0];
  } else {
    fcntl(ends[0], F_SETFL, fcntl(context_.async_fd, F_GETFL));
    dup3(ends[0], context_.async_fd, O_CLOEXEC);
    close(ends[0]);
  }
  relaying_process_ = getpid();
  advance();
  return 0;
}

// A forked child must leave the shared descriptors alone, and its copy of the mutex may be locked.
bool Events::relaying() const {
  const pid_t process = relaying_process_;
  return process != 0 && process == getpid();
}

void Events::enqueue(ibv_event_type type, const void* object, Event& event) {
  if (!relaying()) return;
  const Guard guard(mutex_);
  if (event.retired_) return;
  event.record_ = {.element = reinterpret_cast<uintptr_t>(object), .event_type = type};
  ++event.waiting_;
  queue_.push_back(event);
  offer_next();
}

void Events::advance() {
  if (!relaying()) return;
  const Guard guard(mutex_);
  offer_next();
}

// The kernel's events go first, because a failure that it reports may be the cause of ours.
void Events::offer_next() {
  const int programs_errno = errno;
  if (!ended_ && !offer_is_unread()) {
    offer_is_kernels_ = take_from_kernel();
    stage_ = offer_is_kernels_ || take_from_queue() ? Stage::kUnsent : Stage::kNone;
    if (stage_ == Stage::kNone && kernel_ended_) pass_on_end();
  }
  // Sending fails only if the kernel is out of memory, and the next call then tries again.
  if (stage_ == Stage::kUnsent &&
      send(sending_fd_, &offer_, sizeof offer_, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof offer_) {
    stage_ = Stage::kSent;
  }
  errno = programs_errno;
}

bool Events::offer_is_unread() {
  return stage_ == Stage::kSent ? receive_at_once(context_.async_fd, MSG_PEEK)
                                : stage_ == Stage::kUnsent;
}

bool Events::take_from_kernel() {
  const ssize_t count = read(kernel_fd_, &offer_, sizeof offer_);
  kernel_ended_ = count < 0 && errno == EIO;
  return count == sizeof offer_;
}

bool Events::take_from_queue() {
  Event* event = queue_.pop_front();
  if (!event) return false;
  offer_ = event->record_;
  ++event->offered_;
  if (--event->waiting_ != 0) queue_.push_back(*event);
  return true;
}

// No socket can fail its reads with EIO, so the kernel's file takes over the number. The shutdown
// wakes the threads that are still reading the socket.
void Events::pass_on_end() {
  ended_ = true;
  dup3(kernel_fd_, context_.async_fd, O_CLOEXEC);
  shutdown(sending_fd_, SHUT_WR);
}

bool Events::kernel_has_unread() {
  if (!relaying()) return is_readable(context_.async_fd);
  const Guard guard(mutex_);
  return (offer_is_kernels_ && offer_is_unread()) || is_readable(kernel_fd_);
}

// Gives the acknowledgements that the program owes beyond those which the kernel has counted. That
// is one less for an event that the kernel gave to us, and the program never read.
int32_t Events::withdraw(const void* object, Event* event) {
  if (!object || !relaying()) return 0;
  const Guard guard(mutex_);
  int32_t owed = 0;
  if (event) {
    List<Event>::remove(*event);
    event->retired_ = true;
    owed = int32_t(event->offered_);
  }
  if (stage_ != Stage::kNone && offer_.element == reinterpret_cast<uintptr_t>(object)) {
    // If a reader is faster, it gets the event and owes the acknowledgement.
    if (stage_ == Stage::kUnsent || receive_at_once(context_.async_fd, 0)) --owed;
    stage_ = Stage::kNone;
    offer_next();
  }
  return owed;
}

// libibverbs adds each acknowledgement to `count`, and kernel::destroy() has subtracted the events
// that the kernel gave out. A child does not wait for what its parent has yet to acknowledge.
void Events::await_acknowledgements(const void* object, Event* event, pthread_mutex_t& mutex,
                                    pthread_cond_t& acknowledged, uint32_t& count) {
  if (relaying_process_ != 0 && !relaying()) return;
  const int32_t owed = withdraw(object, event);
  pthread_mutex_lock(&mutex);
  while (int32_t(count - owed) < 0) pthread_cond_wait(&acknowledged, &mutex);
  pthread_mutex_unlock(&mutex);
}

}  // namespace mana::soft
