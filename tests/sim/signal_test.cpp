// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Doorbells arrive by SIGSEGV, which the program must not notice.

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <csetjmp>
#include <csignal>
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
