// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The data path needs nothing from the allocator or the kernel, and failing a QP copes with a
// sandbox.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstddef>

#include "providers/mana/kernel/threads.h"
#include "tests/scripted/resources.h"
#include "tests/scripted/script.h"

namespace mana::test {
namespace {

MANA_IN_BOTH_FORMATS(DataPath);

// From here on, the system call `number` gets one seccomp verdict and all others the other.
void filter_system_calls(uint32_t number, uint32_t its_verdict, uint32_t other_verdict) {
  sock_filter filter[]{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                       BPF_STMT(BPF_RET | BPF_K, its_verdict),
                       BPF_STMT(BPF_RET | BPF_K, other_verdict)};
  const sock_fprog program{std::size(filter), filter};
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ? errno : 0, "prctl");
  check(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) ? errno : 0, "seccomp");
}

// Ends the process, with 0 if `traffic` succeeded without an allocation, command or system call.
void exit_after_clean(Script& s, const std::function<bool()>& traffic) {
  const ResourceWatch watch;
  const uint64_t commands = s.rig.kernel().command_count();
  filter_system_calls(SYS_exit_group, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
  const bool clean =
      traffic() && watch.requests() == 0 && s.rig.kernel().command_count() == commands;
  syscall(SYS_exit_group, clean ? 0 : 1);
}

// Returns how many completions came.
int run_traffic(Script& s, ibv_send_wr* sends, ibv_recv_wr* receive_wr, uint32_t rounds) {
  ibv_send_wr* refused_send = nullptr;
  ibv_recv_wr* refused_receive = nullptr;
  ibv_qp_ex* builder = ibv_qp_to_qp_ex(s.qp);
  int completions = 0;
  for (uint32_t round = 0; round < rounds; ++round) {
    ibv_req_notify_cq(s.cq, 0);
    ibv_post_recv(s.qp, receive_wr, &refused_receive);
    ibv_post_send(s.qp, sends, &refused_send);
    ibv_wr_start(builder);
    builder->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_send(builder);
    ibv_wr_set_sge(builder, 1, 0x1000, 8);
    ibv_wr_complete(builder);
    s.qp.deliver(32 * round);
    s.qp.acknowledge(kFirstPsn + 4 * round + 3);
    for (ibv_wc wc; ibv_poll_cq(s.cq, 1, &wc) == 1;) completions += wc.status == IBV_WC_SUCCESS;
  }
  return completions;
}

TEST_P(DataPath, V11_PostingArmingAndPollingNeitherAllocateNorEnterTheKernel) {
  constexpr uint32_t kRounds = 2000;
  Script s(unheard(GetParam()), {.inline_bytes = 64, .send_ops = kAllSendOps});
  uint64_t text = 0;
  std::vector<Send> sends{wr::read(1, packets(1)), wr::write(2, packets(1)),
                          wr::send(3, {{reinterpret_cast<uint64_t>(&text), 8, 0}}).inlined()};
  Recv request = receive(4);
  const auto traffic = [&] {
    return run_traffic(s, link(sends), link({&request, 1}), kRounds) == 5 * kRounds;
  };
  EXPECT_EXIT(exit_after_clean(s, traffic), testing::ExitedWithCode(0), "");
}

// Every other message arrives while the SRQ is empty, and its buffer wakes the armed CQ.
int run_shared_traffic(Script& s, const PlayedQp& qp, ibv_recv_wr* buffer, uint32_t rounds) {
  ibv_recv_wr* refused = nullptr;
  int completions = 0;
  const auto poll = [&] {
    for (ibv_wc wc; ibv_poll_cq(s.cq, 1, &wc) == 1;) completions += wc.status == IBV_WC_SUCCESS;
  };
  for (uint32_t round = 1; round <= rounds; ++round) {
    qp.deliver(32 * round);
    if (round % 2) poll();
    ibv_req_notify_cq(s.cq, 0);
    ibv_post_srq_recv(qp.get()->srq, buffer, &refused);
    poll();
  }
  return completions;
}

TEST_P(DataPath, V11_NorDoesTrafficThroughAnSrq) {
  constexpr uint32_t kRounds = 2000;
  Script s(unheard(GetParam()), kOneSge);
  const Buffer memory(s.pd.get(), 64);
  const Srq srq(s.pd.get(), 4, 2);
  Recv buffer = wr::recv(1, {memory.sge(0, 5), memory.sge(8, 56)});
  srq.post(buffer);
  PlayedQp& qp = s.connect(s.add_qp(s.cq, s.cq, {.send_sges = 1, .srq = srq}));
  qp.deliver(0);
  EXPECT_EQ(s.cq.take(), "1 ok");
  const auto traffic = [&] {
    return run_shared_traffic(s, qp, link({&buffer, 1}), kRounds) == kRounds;
  };
  EXPECT_EXIT(exit_after_clean(s, traffic), testing::ExitedWithCode(0), "");
  qp.destroy();
}

// A slow machine can only lengthen the wait, so this cannot fail by chance.
TEST(Sandbox, ASignalDoesNotShortenTheWaitThatStandsInForMembarrier) {
  using namespace std::chrono;
  const auto always_waits = [] {
    filter_system_calls(SYS_membarrier, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
    std::signal(SIGALRM, [](int) {});
    for (int round = 0; round < 300; ++round) {
      const itimerval soon{.it_value = {.tv_usec = 1 + round % 30}};
      check(setitimer(ITIMER_REAL, &soon, nullptr) ? errno : 0, "setitimer");
      const auto start = steady_clock::now();
      kernel::fence_all_threads();
      if (steady_clock::now() - start < 50us) return false;
    }
    return true;
  };
  EXPECT_EXIT(syscall(SYS_exit_group, always_waits() ? 0 : 1), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace mana::test
