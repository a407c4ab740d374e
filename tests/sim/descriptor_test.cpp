// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Event descriptors must behave as the kernel's do.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <pthread.h>
#include <rdma/rdma_user_cm.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "tests/sim/loopback.h"
#include "tests/sim/threads.h"

namespace mana::test {
namespace {

// One way to sleep on a descriptor: in read() for a CQ event, or in write() for an rdma_cm event.
class EventSource {
 public:
  virtual ~EventSource() = default;
  virtual int descriptor() const = 0;
  virtual void raise() = 0;
  virtual int take() = 0;  // 0 or an errno
};

class CqEvents : public EventSource {
 public:
  int descriptor() const override { return loop_.channel->fd; }
  void raise() override {
    loop_.cq.arm();
    ASSERT_TRUE(loop_.write());
    Pd barrier = make_pd(loop_.device);  // the event is raised just after the CQE is written
  }
  int take() override {
    if (ibv_get_cq_event(loop_.channel.get(), &cq_, &context_) != 0) return errno;
    ibv_ack_cq_events(cq_, 1);
    return 0;
  }

 private:
  Loopback loop_;
  ibv_cq* cq_ = nullptr;
  void* context_ = nullptr;
};

// Without librdmacm, which leaks its event if it is cancelled.
class CmEvents : public EventSource {
 public:
  ~CmEvents() override { close(file_); }
  int descriptor() const override { return file_; }
  int renumber() { return std::exchange(file_, dup(file_)); }  // gives the old descriptor
  void raise() override {
    rdma_ucm_create_id_resp created{};
    const rdma_ucm_create_id create{
        .uid = 1, .response = reinterpret_cast<uintptr_t>(&created), .ps = RDMA_PS_TCP};
    ASSERT_EQ(command(RDMA_USER_CM_CMD_CREATE_ID, create), 0);
    const rdma_ucm_resolve_ip resolve{
        .dst_addr = {.sin6_family = AF_INET, .sin6_flowinfo = htonl(INADDR_LOOPBACK)},
        .id = created.id};
    ASSERT_EQ(command(RDMA_USER_CM_CMD_RESOLVE_IP, resolve), 0);
  }
  // Cancellation skips the code by which AddressSanitizer cleans up this frame and the next.
  [[gnu::no_sanitize_address]] int take() override {
    return command(RDMA_USER_CM_CMD_GET_EVENT,
                   rdma_ucm_get_event{.response = reinterpret_cast<uintptr_t>(&event_)});
  }

 private:
  template <class Body>
  [[gnu::no_sanitize_address]] int command(uint32_t number, const Body& body) const {
    const struct {
      rdma_ucm_cmd_hdr header;
      Body body;
    } request{{number, sizeof body, sizeof event_}, body};
    return ::write(file_, &request, sizeof request) < 0 ? errno : 0;
  }

  int file_ = open("/dev/infiniband/rdma_cm", O_RDWR);
  rdma_ucm_event_resp event_{};
};

// A thread that is asleep in take() by the time it is constructed.
class Sleeper {
 public:
  explicit Sleeper(EventSource& source) : source_(source) {
    const auto body = [](void* argument) -> void* {
      auto& self = *static_cast<Sleeper*>(argument);
      self.thread_id_ = gettid();
      self.result_ = self.source_.take();
      return nullptr;
    };
    check(pthread_create(&thread_, nullptr, body, this), "pthread_create");
    await_sleep();
  }

  void await_sleep() const {
    while (thread_id_ == 0) std::this_thread::yield();
    await_system_call(thread_id_, SYS_read);
  }
  pthread_t thread() const { return thread_; }
  int join() const {
    void* value = nullptr;
    pthread_join(thread_, &value);
    return value == PTHREAD_CANCELED ? ECANCELED : result_;
  }

 private:
  EventSource& source_;
  pthread_t thread_{};
  std::atomic<pid_t> thread_id_ = 0;
  int result_ = -1;
};

std::atomic<int> wake_ups = 0;

void catch_wake_ups(int flags) {
  struct sigaction action {};
  action.sa_handler = [](int) { ++wake_ups; };
  action.sa_flags = flags;
  sigaction(SIGUSR1, &action, nullptr);
}

template <class Source>
class Events : public testing::Test {
 protected:
  Source source_;
};
using Sources = testing::Types<CqEvents, CmEvents>;
TYPED_TEST_SUITE(Events, Sources);

TYPED_TEST(Events, AreReadableExactlyWhileOneWaits) {
  EventSource& source = this->source_;
  const int epoll = epoll_create1(0);
  epoll_event event{.events = EPOLLIN};
  ASSERT_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, source.descriptor(), &event), 0);
  EXPECT_FALSE(is_readable(source.descriptor()));
  source.raise();
  source.raise();
  for (int left = 2; left > 0; --left) {
    EXPECT_TRUE(is_readable(source.descriptor()));
    EXPECT_EQ(epoll_wait(epoll, &event, 1, 0), 1);
    EXPECT_EQ(source.take(), 0);
  }
  EXPECT_FALSE(is_readable(source.descriptor()));
  EXPECT_EQ(epoll_wait(epoll, &event, 1, 0), 0);
  close(epoll);
}

TYPED_TEST(Events, NonBlockingGivesEagain) {
  EventSource& source = this->source_;
  ASSERT_EQ(fcntl(source.descriptor(), F_SETFL, O_NONBLOCK), 0);
  EXPECT_EQ(source.take(), EAGAIN);
  source.raise();
  EXPECT_EQ(source.take(), 0);
  EXPECT_EQ(source.take(), EAGAIN);
}

TYPED_TEST(Events, ASignalInterruptsTheSleep) {
  catch_wake_ups(0);
  const Sleeper sleeper(this->source_);
  pthread_kill(sleeper.thread(), SIGUSR1);
  EXPECT_EQ(sleeper.join(), EINTR);
}

TYPED_TEST(Events, ARestartingSignalDoesNotAndOtherThreadsCarryOn) {
  catch_wake_ups(SA_RESTART);
  const Sleeper sleeper(this->source_);
  const int before = wake_ups;
  pthread_kill(sleeper.thread(), SIGUSR1);
  while (wake_ups == before) std::this_thread::yield();
  sleeper.await_sleep();
  this->source_.raise();
  EXPECT_EQ(sleeper.join(), 0);
}

TYPED_TEST(Events, ACancelledSleeperCostsNoEvent) {
  const Sleeper sleeper(this->source_);
  pthread_cancel(sleeper.thread());
  EXPECT_EQ(sleeper.join(), ECANCELED);
  this->source_.raise();
  EXPECT_EQ(this->source_.take(), 0);
}

// rping closes its channel under its event thread, and would exit if that thread's call failed.
TEST(Descriptors, ASleeperInWriteOutlastsItsDescriptor) {
  CmEvents source;
  const Sleeper sleeper(source);
  const int first = source.renumber();
  ASSERT_EQ(close(first), 0);
  catch_wake_ups(SA_RESTART);
  const int before = wake_ups;
  pthread_kill(sleeper.thread(), SIGUSR1);  // makes it go to sleep anew
  while (wake_ups == before) std::this_thread::yield();
  source.raise();
  EXPECT_EQ(sleeper.join(), 0);
}

TEST(Descriptors, UnreadEventsGoWithTheirCq) {
  Loopback loop;
  loop.cq.arm();
  ASSERT_TRUE(loop.write());
  loop.device.wait_until([&] { return is_readable(loop.channel->fd); }, "the event");
  loop.requester.destroy();
  loop.responder.destroy();
  loop.cq.destroy();  // would wait for ever if the event counted as delivered
  EXPECT_FALSE(is_readable(loop.channel->fd));
}

TEST(Descriptors, DuplicatesServeAfterTheOriginalsAreClosed) {
  Loopback loop;
  for (int* descriptor : {&loop.device.context()->cmd_fd, &loop.channel->fd}) {
    close(std::exchange(*descriptor, dup(*descriptor)));
  }
  const Cq another(loop.device, 4, loop.channel.get());
  loop.cq.arm();
  EXPECT_TRUE(loop.write());
  EXPECT_EQ(wait_cq_event(loop.device, loop.channel.get()), loop.cq.get());
}

TEST(Descriptors, OtherPipesAreLeftAlone) {
  const Device device;
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  for (int value = 0; value < 256; ++value) {
    auto byte = static_cast<uint8_t>(value);
    ASSERT_EQ(::write(ends[1], &byte, 1), 1);
    ASSERT_EQ(::read(ends[0], &byte, 1), 1);
    EXPECT_EQ(byte, value);
  }
  EXPECT_EQ(::write(ends[0], "x", 1), -1);
  EXPECT_EQ(errno, EBADF);
  for (const int end : ends) close(end);
}

TEST(Descriptors, RunningOutOfThemIsAnErrorAndNoMore) {
  Loopback loop;
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{0, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  const ibv_comp_channel* channel = ibv_create_comp_channel(loop.device.context());
  const int error = errno;
  setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_EQ(channel, nullptr);
  EXPECT_EQ(error, EMFILE);
  EXPECT_NE(make_channel(loop.device), nullptr);
}

}  // namespace
}  // namespace mana::test
