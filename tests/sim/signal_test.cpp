// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Doorbells arrive by SIGSEGV, which the program must not notice.

#include <aio.h>
#include <gtest/gtest.h>
#include <mqueue.h>
#include <netdb.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <functional>
#include <thread>

#include "tests/sim/loopback.h"

namespace mana::test {
namespace {

sigjmp_buf after_fault;
void* volatile fault_address = nullptr;
Loopback* loop_in_handler = nullptr;

void record_fault(int /*signal*/, siginfo_t* info, void* /*context*/) {
  fault_address = info->si_addr;
  siglongjmp(after_fault, 1);
}

// NOLINTNEXTLINE(misc-no-recursion)
[[gnu::no_sanitize_address]] int overflow_stack(const volatile char* outer) {
  const volatile char frame[1024] = {*outer};
  return frame[0] == 1 ? 0 : overflow_stack(frame) + frame[1];
}

class Signals : public testing::Test {
 protected:
  Signals() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    sigaction(SIGSEGV, nullptr, &original_);
  }
  ~Signals() override {
    sigaction(SIGSEGV, &original_, nullptr);
    munmap(forbidden_, kPageBytes);
  }

  static void handle_faults(int flags = 0) {
    struct sigaction action {};
    action.sa_sigaction = record_fault;
    action.sa_flags = SA_SIGINFO | flags;
    sigaction(SIGSEGV, &action, nullptr);
  }
  void fault() const { *static_cast<volatile char*>(forbidden_) = 1; }
  bool handler_sees_fault() const {
    fault_address = nullptr;
    if (sigsetjmp(after_fault, 1) == 0) fault();
    return fault_address == forbidden_;
  }

  struct sigaction original_ {};
  void* forbidden_ = mmap(nullptr, kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

TEST_F(Signals, TheProgramsHandlerGetsItsOwnFaultsAndNoDoorbell) {
  Loopback loop;
  handle_faults();
  struct sigaction reported {};
  sigaction(SIGSEGV, nullptr, &reported);
  EXPECT_EQ(reported.sa_sigaction, record_fault);
  EXPECT_TRUE(handler_sees_fault());
  fault_address = nullptr;
  EXPECT_TRUE(loop.write());
  EXPECT_EQ(fault_address, nullptr);
}

// As UCX and Open MPI do once they have replaced mmap() and munmap().
TEST_F(Signals, APageFromSyscallIsADoorbellUntilSyscallUnmapsIt) {
  const Device device;
  const long page = syscall(SYS_mmap, nullptr, kPageBytes, PROT_WRITE, MAP_SHARED,
                            device.context()->cmd_fd, off_t{0});
  ASSERT_NE(page, -1) << strerror(errno);
  ASSERT_EQ(syscall(SYS_munmap, page, kPageBytes), 0);
  EXPECT_EQ(syscall(SYS_munmap, page + 1, kPageBytes), -1);
  EXPECT_EQ(errno, EINVAL);

  // Moving a mapping there passes no hook, so only the unmapping can have ended the watch.
  forbidden_ = mremap(forbidden_, kPageBytes, kPageBytes, MREMAP_MAYMOVE | MREMAP_FIXED, page);
  ASSERT_NE(forbidden_, MAP_FAILED);
  handle_faults();
  EXPECT_TRUE(handler_sees_fault());
}

// In a fresh process, where the device has never been open.
TEST_F(Signals, AHandlerFromBeforeTheDeviceWasOpenedSurvives) {
  const auto scenario = [&] {
    handle_faults();
    _exit(Loopback().write() && handler_sees_fault() ? 0 : 1);
  };
  EXPECT_EXIT(scenario(), testing::ExitedWithCode(0), "");
}

TEST_F(Signals, WithoutAHandlerAFaultKillsAndSoDoesKill) {
  Loopback loop;
  signal(SIGSEGV, SIG_DFL);
  EXPECT_TRUE(loop.write());
  EXPECT_EXIT(fault(), testing::KilledBySignal(SIGSEGV), "");
  EXPECT_EXIT(raise(SIGSEGV), testing::KilledBySignal(SIGSEGV), "");
}

TEST_F(Signals, AOneShotHandlerIsResetButDoorbellsGoOn) {
  Loopback loop;
  handle_faults(static_cast<int>(SA_RESETHAND));
  EXPECT_TRUE(handler_sees_fault());
  EXPECT_EQ(signal(SIGSEGV, SIG_IGN), SIG_DFL);
  EXPECT_TRUE(loop.write());
}

TEST_F(Signals, AStackOverflowReachesAHandlerOnItsOwnStack) {
  Loopback loop;
  handle_faults(SA_ONSTACK);
  fault_address = nullptr;
  std::thread([&] {
    std::vector<char> memory(1 << 16);
    const stack_t stack{.ss_sp = memory.data(), .ss_size = memory.size()};
    stack_t previous{};
    sigaltstack(&stack, &previous);
    EXPECT_TRUE(loop.write());
    if (sigsetjmp(after_fault, 1) == 0) overflow_stack("");
    sigaltstack(&previous, nullptr);
  }).join();
  EXPECT_NE(fault_address, nullptr);
}

TEST_F(Signals, AThreadThatBlocksEverySignalCanPostAndSeesItsMask) {
  Loopback loop;
  std::thread([&] {
    sigset_t mask;
    sigfillset(&mask);
    pthread_sigmask(SIG_BLOCK, &mask, nullptr);
    EXPECT_TRUE(loop.write());
    std::thread([&] { EXPECT_TRUE(loop.write()); }).join();
    sigprocmask(SIG_SETMASK, nullptr, &mask);
    EXPECT_TRUE(sigismember(&mask, SIGSEGV));
  }).join();
}

TEST_F(Signals, AHandlerThatBlocksEverySignalCanPost) {
  Loopback loop;
  loop_in_handler = &loop;
  struct sigaction action {};
  action.sa_handler = [](int) { loop_in_handler->post_write(); };
  sigfillset(&action.sa_mask);
  sigaction(SIGUSR2, &action, nullptr);
  raise(SIGUSR2);
  loop_in_handler = nullptr;
  EXPECT_TRUE(loop.has_written());
}

TEST_F(Signals, AHandlerCanPostDuringAWaitThatBlocksEveryOtherSignal) {
  Loopback loop;
  loop_in_handler = &loop;
  signal(SIGUSR2, [](int) { loop_in_handler->post_write(); });
  sigset_t mask;
  sigset_t original;
  sigfillset(&mask);
  pthread_sigmask(SIG_BLOCK, &mask, &original);
  sigdelset(&mask, SIGUSR2);
  const int epoll = epoll_create1(0);
  epoll_event event{};
  const std::array<std::function<int()>, 5> waits{
      [&] { return sigsuspend(&mask); },
      [&] { return ppoll(nullptr, 0, nullptr, &mask); },
      [&] { return pselect(0, nullptr, nullptr, nullptr, nullptr, &mask); },
      [&] { return epoll_pwait(epoll, &event, 1, -1, &mask); },
      [&] { return epoll_pwait2(epoll, &event, 1, nullptr, &mask); },
  };
  for (const auto& wait : waits) {
    raise(SIGUSR2);
    ASSERT_EQ(wait(), -1);
    if (errno == ENOSYS) sigsuspend(&mask);  // epoll_pwait2() came with Linux 5.11
    EXPECT_TRUE(loop.has_written());
  }
  close(epoll);
  pthread_sigmask(SIG_SETMASK, &original, nullptr);
  loop_in_handler = nullptr;
}

// A SIGEV_THREAD notification that writes, on a thread that libc starts.
class NotifiedWriter {
 public:
  sigevent event() {
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD;
    event.sigev_value.sival_ptr = this;
    event.sigev_notify_function = [](sigval value) {
      auto& self = *static_cast<NotifiedWriter*>(value.sival_ptr);
      self.loop_.post_write();
      self.has_posted_ = true;
    };
    return event;
  }
  bool has_written() {
    while (!has_posted_.exchange(false)) std::this_thread::yield();
    return loop_.has_written();
  }

 private:
  Loopback loop_;
  std::atomic<bool> has_posted_ = false;
};

TEST_F(Signals, TheThreadsOfAnyNumberOfTimersCanPost) {
  NotifiedWriter writer;
  for (int round = 0; round < 100; ++round) {
    sigevent event = writer.event();
    timer_t timer{};
    ASSERT_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    const itimerspec at_once{.it_value = {.tv_nsec = 1}};
    ASSERT_EQ(timer_settime(timer, 0, &at_once, nullptr), 0);
    EXPECT_TRUE(writer.has_written());
    timer_delete(timer);
  }
}

TEST_F(Signals, TheThreadsThatAnnounceFinishedIoAndLookupsCanPost) {
  NotifiedWriter writer;
  aiocb sync{.aio_fildes = memfd_create("empty", 0), .aio_sigevent = writer.event()};
  ASSERT_EQ(aio_fsync(O_SYNC, &sync), 0);
  EXPECT_TRUE(writer.has_written());
  EXPECT_EQ(aio_error(&sync), 0);
  close(sync.aio_fildes);

  const addrinfo numeric{.ai_flags = AI_NUMERICHOST};
  gaicb lookup{.ar_name = "127.0.0.1", .ar_request = &numeric};
  gaicb* list = &lookup;
  sigevent event = writer.event();
  ASSERT_EQ(getaddrinfo_a(GAI_NOWAIT, &list, 1, &event), 0);
  EXPECT_TRUE(writer.has_written());
  freeaddrinfo(lookup.ar_result);
}

TEST_F(Signals, TheThreadThatAnnouncesAQueuedMessageCanPost) {
  const std::string name = "/mana-test-" + std::to_string(getpid());
  const mqd_t queue = mq_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600, nullptr);
  if (queue < 0) GTEST_SKIP() << "no POSIX message queue: " << strerror(errno);
  mq_unlink(name.c_str());
  NotifiedWriter writer;
  const sigevent event = writer.event();
  ASSERT_EQ(mq_notify(queue, &event), 0);
  ASSERT_EQ(mq_send(queue, "", 0, 0), 0);
  EXPECT_TRUE(writer.has_written());
  mq_close(queue);
}

TEST_F(Signals, ATimerInterruptsNoCommandAndLosesNoDoorbell) {
  Loopback loop;
  struct sigaction action {};
  action.sa_handler = [](int) {};
  sigaction(SIGALRM, &action, nullptr);
  ualarm(200, 200);
  for (int round = 0; round < 200; ++round) {
    const Pd pd = make_pd(loop.device);
    EXPECT_TRUE(loop.write());
  }
  ualarm(0, 0);
}

}  // namespace
}  // namespace mana::test
