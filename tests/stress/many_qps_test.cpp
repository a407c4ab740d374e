// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <csignal>
#include <unordered_map>

#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

#if defined(__x86_64__)
volatile std::sig_atomic_t steps_taken;

// Steps over the red zone, which a leaf function may be using.
void flip_trap_flag() {
  asm volatile(
      "lea -128(%%rsp), %%rsp; pushfq; xorq $0x100, (%%rsp); popfq; lea 128(%%rsp), %%rsp" ::
          : "memory", "cc");
}

// Exact, unlike a clock: the processor traps after each instruction.
int count_instructions(const std::function<void()>& work) {
  const auto previous = std::signal(SIGTRAP, [](int) { steps_taken = steps_taken + 1; });
  steps_taken = 0;
  flip_trap_flag();
  work();
  flip_trap_flag();
  std::signal(SIGTRAP, previous);
  return steps_taken;
}
#endif

class ManyQps : public Pair {
 protected:
  static constexpr uint32_t kMany = 10'000;
  static constexpr uint32_t kReceives = 2;

  // Each is connected to itself, has carried a message, and holds receives.
  void grow_to(size_t count) {
    const size_t added = count - qps.size();
    const Address home = a.qp.address();
    while (qps.size() < count) {
      const Qp& qp = qps.emplace_back(a.make_qp(cq, cq, {1, kReceives, 1, 1}));
      qp.connect_to({home.gid, qp.number()});
      qp.post(repeat(wr::recv(0), kReceives));
      qp.post(wr::write(0));
    }
    for (const ibv_wc& wc : cq.wait(added)) ASSERT_EQ(wc.status, IBV_WC_SUCCESS);
    ASSERT_TRUE(is_empty(cq));
  }

  // Fails the QPs for whose index `chosen` holds. Each must flush in order, and no other at all.
  void fail(const std::function<bool(size_t)>& chosen) const {
    std::unordered_map<uint32_t, uint64_t> next_id;
    for (size_t i = 0; i < qps.size(); ++i) {
      if (!chosen(i)) continue;
      qps[i].move_to(IBV_QPS_ERR);
      next_id[qps[i].number()] = 0;
    }
    for (const ibv_wc& wc : cq.wait(kReceives * next_id.size()))
      ASSERT_TRUE(match({wc}, flushed(next_id.at(wc.qp_num)++)));
    ASSERT_TRUE(is_empty(cq));
  }

  Cq cq{device, (1 + kReceives) * kMany};
  std::vector<Qp> qps;
};

TEST_F(ManyQps, TenThousandShareACqAndNeitherIdleNorFailedOnesCostAPollAnything) {
#if defined(__x86_64__)
  const auto cost_of_empty_poll = [&] {
    ibv_wc wc;
    return count_instructions([&] { ibv_poll_cq(cq, 1, &wc); });
  };
  grow_to(1);
  const int alone = cost_of_empty_poll();
  ASSERT_GT(alone, 5);
  grow_to(kMany);
  EXPECT_EQ(cost_of_empty_poll(), alone);

  fail([](size_t i) { return i % 10 == 0; });
  qps[1].post(wr::write(1));
  EXPECT_TRUE(yields(cq, succeeded(1)));
  fail([](size_t i) { return i % 10 != 0; });
  EXPECT_EQ(cost_of_empty_poll(), alone);
#else
  GTEST_SKIP() << "counting instructions needs the trap flag of x86-64";
#endif
}

TEST_F(ManyQps, Full_AThousandAndTenThousandFromCreationToDestruction) {
  for (const size_t count : {kMany / 10, kMany}) {
    grow_to(count);
    fail([](size_t) { return true; });
    qps.clear();
  }
}

}  // namespace
}  // namespace mana::test
