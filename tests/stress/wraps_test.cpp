// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Counters of 3, 16, 23 and 24 bits, driven past their ends from outside.
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class Wraps : public Pair {
 protected:
  Wraps() : Pair({.notified = true}) {}

  // Only the last of each chain is signaled.
  void run_chains(const Send& request, size_t count) {
    constexpr uint32_t kChain = 1000;
    reconnect({.send_depth = kChain, .send_sges = 1});
    std::vector<Send> chain = repeat(request.unsignaled(), kChain);
    chain.back() = chain.back().signaled(true);
    ibv_send_wr* first = link(chain);
    for (uint64_t done = 0; done < count; done += kChain) {
      chain.back().wr.wr_id = done;
      ibv_send_wr* bad = nullptr;
      ASSERT_EQ(ibv_post_send(a.qp, first, &bad), 0);
      ASSERT_TRUE(yields(a.send_cq, succeeded(done)));
    }
    EXPECT_TRUE(carries_traffic(a, b));
  }

  // Each time a completion is left behind, with the PSN and ring offset of the next one.
  void reset_often(uint64_t count) const {
    for (uint64_t id = 0; id < count; ++id) {
      a.qp.move_to(IBV_QPS_RESET);
      a.qp.connect_to(a.qp.address());
      a.qp.post(wr::recv(id));
      ASSERT_TRUE(is_empty(a.recv_cq));
      a.qp.post(wr::send(id));
      ASSERT_TRUE(yields(a.send_cq, succeeded(id)));
    }
    EXPECT_TRUE(yields(a.recv_cq, succeeded(count - 1)));
  }
};

TEST_F(Wraps, TheOwnerBitsGoRoundTwentyTimesArmedAndUnarmed) {
  constexpr uint32_t kDepth = 32;
  constexpr size_t kEntriesPerRound = 8 * 128;  // eight laps of a ring with ample headroom
  reconnect({.send_depth = kDepth, .recv_depth = kDepth});
  for (size_t done = 0; done < 20 * kEntriesPerRound; done += kDepth) {
    const bool armed = done / (3 * kEntriesPerRound) % 2;
    if (armed) b.recv_cq.arm();
    b.qp.post(repeat(wr::recv(done), kDepth));
    a.qp.post(repeat(wr::send(done), kDepth));
    if (armed) wait_cq_event(device, b.channel.get());
    ASSERT_TRUE(yields(a.send_cq, succeeded(done, kDepth)));
    ASSERT_TRUE(yields(b.recv_cq, succeeded(done, kDepth)));
  }
}

TEST_F(Wraps, ThePsnWrapsInsideAMessageThatIsSentAgain) {
  for (uint32_t before_wrap = 1; before_wrap <= 8; ++before_wrap) {
    reconnect({}, {.psn = (1 << 24) - before_wrap});
    a.buffer.fill(before_wrap);
    a.qp.post({wr::write(0), wr::send(1, {a.buffer.sge(0, 5000)}), wr::write(2)});
    settle();
    ASSERT_TRUE(yields(a.send_cq, succeeded(0)));
    b.qp.post(wr::recv(1, {b.buffer.sge()}));
    ASSERT_TRUE(yields(a.send_cq, succeeded(1, 2)));
    ASSERT_TRUE(holds(b.buffer.bytes(0, 5000), before_wrap));
  }
}

TEST_F(Wraps, TheReadNumberPassesSixteenBits) {
  run_chains(wr::read(0), 70'000);
}

TEST_F(Wraps, ThreeHundredResets) {
  reset_often(300);
}

TEST_F(Wraps, Full_ResetsPastSixteenBits) {
  reset_often(70'000);
}

TEST_F(Wraps, Full_TheMessageNumberPasses24Bits) {
  run_chains(wr::write(0), (1 << 24) + 2000);
}

TEST_F(Wraps, Full_TwoHundredLongestMessagesAtTheSmallestMtu) {
  constexpr uint64_t kCount = 200;
  reconnect({.send_depth = kCount}, {.mtu = IBV_MTU_256});
  const Buffer near(a.pd.get(), 16 << 20);
  const Buffer far(b.pd.get(), near.size());
  near.fill(1);
  uint64_t done = 0;
  for (uint64_t id = 0; id < kCount;) {
    const int error = a.qp.try_post(wr::write(id, {near.sge()}, far.remote()));
    ASSERT_EQ(error, id - done < 127 ? 0 : ENOMEM) << id;
    if (error)
      ASSERT_TRUE(match(a.send_cq.wait(1), succeeded(done++)));
    else
      ++id;
  }
  while (done < kCount) ASSERT_TRUE(match(a.send_cq.wait(1), succeeded(done++)));
  EXPECT_TRUE(far.holds(1));
}

}  // namespace
}  // namespace mana::test
