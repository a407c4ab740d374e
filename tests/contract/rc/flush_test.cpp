// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <algorithm>

#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class Flush : public Pair {
 protected:
  Send doomed_write(uint64_t id) const {
    return wr::write(id, {a.buffer.sge(0, 8)}, b.buffer.remote(b.buffer.size()));
  }

  // Whether `cq` gives a completion of `other` while `busy`, in ERR, is refilled after each poll.
  static bool gets_a_turn(const Cq& cq, const Qp& busy, const Qp& other) {
    for (int polls = 0; polls < 1000; ++polls) {
      if (cq.wait().qp_num == other.number()) return true;
      busy.post(wr::recv(0));
    }
    return false;
  }
};

TEST_F(Flush, V52_SuccessesThenOneErrorThenFlushes) {
  SKIP_BEFORE(kLegacy, "cannot say which request failed");
  constexpr uint64_t kCount = 6;
  for (const bool signaled : {true, false}) {
    for (uint64_t bad = 0; bad < kCount; ++bad) {
      reconnect();
      std::vector<Send> chain;
      for (uint64_t id = 0; id < kCount; ++id) {
        const Send good = prepare(id % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, id, 2500);
        chain.push_back((id == bad ? doomed_write(id) : good).signaled(signaled));
      }
      a.qp.post(chain);
      ASSERT_TRUE(yields(a.send_cq, succeeded(0, signaled ? bad : 0) +
                                        failed(bad, IBV_WC_REM_ACCESS_ERR) +
                                        flushed(bad + 1, kCount - bad - 1)));
    }
  }
}

TEST_F(Flush, V52_AnErrorIsNotLostWhenTheArrayFillsJustBeforeIt) {
  SKIP_BEFORE(kLegacy, "cannot say which request failed");
  a.qp.post({wr::write(0), wr::write(1), doomed_write(2), wr::write(3)});
  settle();
  EXPECT_TRUE(match(a.send_cq.wait(2), succeeded(0, 2)));
  EXPECT_TRUE(match(a.send_cq.wait(1), failed(2, IBV_WC_REM_ACCESS_ERR)));
  EXPECT_TRUE(yields(a.send_cq, flushed(3)));
}

TEST_F(Flush, V53_ASendErrorFlushesTheReceives) {
  a.qp.post(repeat(wr::recv(10), 3));
  a.qp.post(doomed_write(1));
  EXPECT_TRUE(yields(a.send_cq, failed(1, IBV_WC_REM_ACCESS_ERR)));
  EXPECT_EQ(a.qp.state(), IBV_QPS_ERR);
  EXPECT_TRUE(yields(a.recv_cq, flushed(10, 3)));
}

TEST_F(Flush, V53_AReceiveErrorFlushesTheSends) {
  stall(1);
  a.qp.post(wr::write(2).unsignaled());
  a.qp.post({wr::recv(10), wr::recv(11)});
  b.qp.post(wr::send(0, {b.buffer.sge(0, 8)}));
  EXPECT_TRUE(yields(a.recv_cq, failed(10, IBV_WC_LOC_LEN_ERR) + flushed(11)));
  EXPECT_TRUE(yields(a.send_cq, flushed(1, 2)));
}

TEST_F(Flush, V53_AnErrorOnAnEmptyQueueStillFlushesTheOther) {
  b.qp.post(wr::send(1));
  a.qp.post(doomed_write(0));
  device.wait_until([&] { return is_empty(b.recv_cq) && b.qp.state() == IBV_QPS_ERR; }, "ERR");
  EXPECT_TRUE(yields(b.send_cq, flushed(1)));
}

TEST_F(Flush, V54_AMoveToErrFlushesBothQueues) {
  stall(0);
  a.qp.post({prepare(IBV_WR_RDMA_READ, 1, 8).unsignaled(), wr::write(2), wr::send(3).unsignaled()});
  a.qp.post(repeat(wr::recv(10), 3));
  a.qp.move_to(IBV_QPS_ERR);
  EXPECT_TRUE(yields(a.send_cq, flushed(0, 4)));
  EXPECT_TRUE(yields(a.recv_cq, flushed(10, 3)));

  a.qp.move_to(IBV_QPS_ERR);
  EXPECT_TRUE(is_empty(a.send_cq));
  EXPECT_TRUE(is_empty(a.recv_cq));
}

TEST_F(Flush, V55_DrainMarkersCompleteLast) {
  constexpr uint64_t kCount = 15;
  for (int round = 0; round < 10; ++round) {
    reconnect();
    a.qp.post(repeat(wr::recv(0, {a.buffer.sge()}), kCount));
    b.qp.post(repeat(wr::send(0, {b.buffer.sge()}), kCount));
    a.qp.post(repeat(prepare(IBV_WR_RDMA_WRITE, 0, 30'000), kCount));
    a.qp.move_to(IBV_QPS_ERR);
    a.qp.post(wr::write(kCount));
    a.qp.post(wr::recv(kCount));
    for (const Cq* cq : {&a.send_cq, &a.recv_cq}) {
      const std::vector<ibv_wc> all = cq->wait(kCount + 1);
      const size_t done = std::ranges::count(all, IBV_WC_SUCCESS, &ibv_wc::status);
      ASSERT_TRUE(match(all, succeeded(0, done) + flushed(done, kCount - done) + flushed(kCount)));
      ASSERT_TRUE(is_empty(*cq));
    }
  }
}

TEST_F(Flush, V56_AFlushedReceiveIsNeverWritten) {
  reconnect({}, kImpatient);
  a.buffer.fill(1);
  const Send send = prepare(IBV_WR_SEND, 1, 3000);
  b.qp.move_to(IBV_QPS_ERR);
  ASSERT_TRUE(yields(b.recv_cq, flushed(1)));
  a.qp.post(send);
  EXPECT_TRUE(yields(a.send_cq, failed(1, IBV_WC_RETRY_EXC_ERR)));
  EXPECT_TRUE(b.buffer.is_blank());
}

TEST_F(Flush, V56_AFlushedReadIsNeverWritten) {
  const Buffer near(a.pd.get(), 4 << 20);
  const Buffer far(b.pd.get(), near.size());
  far.fill(1);
  a.qp.post(repeat(wr::read(0, {near.sge()}, far.remote()), 16));
  a.qp.move_to(IBV_QPS_ERR);
  a.send_cq.wait(16);
  near.clear();
  settle();
  EXPECT_TRUE(near.is_blank());
}

TEST_F(Flush, V56_AReceiveThatHadFinishedIsASuccess) {
  b.qp.post(repeat(wr::recv(0), 5));
  a.qp.post(repeat(wr::send(0), 3));
  ASSERT_TRUE(yields(a.send_cq, succeeded(0, 3)));
  b.qp.move_to(IBV_QPS_ERR);
  EXPECT_TRUE(yields(b.recv_cq, succeeded(0, 3) + flushed(3, 2)));
}

TEST_F(Flush, V56_AFinishedReceiveSurvivesAnErrorSeenOnTheOtherCq) {
  a.qp.post(repeat(wr::recv(0), 3));
  b.qp.post(repeat(wr::send(0), 2));
  ASSERT_TRUE(yields(b.send_cq, succeeded(0, 2)));
  a.qp.post(doomed_write(9));
  ASSERT_TRUE(yields(a.send_cq, failed(9, IBV_WC_REM_ACCESS_ERR)));
  EXPECT_TRUE(yields(a.recv_cq, succeeded(0, 2) + flushed(2)));
}

TEST_F(Flush, V58_AFailureLeavesTheOtherQpsOfItsCqAlone) {
  const Cq cq(device, 64);
  const Qp healthy = a.make_qp(cq, cq);
  const Qp failing = a.make_qp(cq, cq);
  healthy.connect_to(healthy.address());
  failing.connect_to(failing.address());
  healthy.post({wr::write(0), wr::send(1).unsignaled(), wr::write(2)});
  failing.post({doomed_write(0), wr::write(1)});

  const std::vector<ibv_wc> all = cq.wait(3);
  EXPECT_TRUE(match(of_qp(all, healthy.number()), succeeded(0)));
  EXPECT_EQ(failing.state(), IBV_QPS_ERR);
  healthy.post(wr::recv(1));
  EXPECT_TRUE(yields(cq, succeeded(1, 2)));
}

TEST_F(Flush, V58_EndlessFlushingStarvesNeitherTrafficNorOtherFlushes) {
  const Cq cq(device, 64);
  const Qp busy = a.make_qp(cq, cq);
  const Qp other = a.make_qp(cq, cq);
  busy.connect_to(busy.address());
  other.connect_to(other.address());
  busy.move_to(IBV_QPS_ERR);
  busy.post(repeat(wr::recv(0), 8));

  other.post(wr::write(1));
  settle();
  EXPECT_TRUE(gets_a_turn(cq, busy, other));
  other.move_to(IBV_QPS_ERR);
  other.post(wr::recv(2));
  EXPECT_TRUE(gets_a_turn(cq, busy, other));
}

}  // namespace
}  // namespace mana::test
