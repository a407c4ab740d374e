// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <thread>

#include "tests/datapath/bare_queues.h"

namespace mana::test {
namespace {

using gdma::Psn;

constexpr Psn kNearTheWrap{0xff'fff0};

Psn armed_psn(BareCq& cq) {
  return Psn(uint32_t(cq.doorbell(gdma::doorbell::kPsnArm) >> 32));
}

TEST(QueuePair, RandomProgressCompletesExactlyTheSignaledRequestsThatItCovers) {
  struct Outstanding {
    uint64_t id;
    Psn last_psn;
    bool signaled;
  };
  std::mt19937 random(1);
  BareCq cq;
  BareQp qp(cq, 0x208, kNearTheWrap);
  std::deque<Outstanding> outstanding;
  Psn acked = kNearTheWrap - 1;
  Psn newest = acked;

  for (uint64_t id = 0; id < 20'000;) {
    for (uint32_t count = random() % 8 + 1; count != 0; --count, ++id) {
      const auto opcode =
          std::array{IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}[random() % 3];
      const uint32_t packets = random() % 3 + 1;
      const bool signaled = random() % 3 == 0;
      const bool full = outstanding.size() == BareQp::kDepth;
      ASSERT_EQ(qp.send(id, opcode, packets * BareQp::kMtuBytes, signaled), full ? ENOMEM : 0);
      if (!full) outstanding.push_back({id, newest += packets, signaled});
    }
    qp.acknowledge(acked += random() % (newest.since(acked) + 1));

    std::vector<uint64_t> expected;
    for (; !outstanding.empty() && acked.reached(outstanding[0].last_psn);
         outstanding.pop_front()) {
      if (outstanding[0].signaled) expected.push_back(outstanding[0].id);
    }
    std::vector<uint64_t> found;
    for (std::vector<ibv_wc> some; !(some = cq.poll(int(random() % 4) + 1)).empty();) {
      for (const ibv_wc& completion : some) found.push_back(completion.wr_id);
    }
    ASSERT_EQ(found, expected);
    const auto next = std::ranges::find(outstanding, true, &Outstanding::signaled);
    ASSERT_EQ(armed_psn(cq).raw(), (next != outstanding.end() ? next->last_psn : acked + 1).raw());
  }
}

TEST(QueuePair, AnErrorEndsBothQueuesInOrder) {
  BareCq cq;
  BareQp qp(cq, 0x208, kNearTheWrap);
  for (uint64_t id = 0; id < 3; ++id) ASSERT_EQ(qp.send(id, IBV_WR_SEND, 8, id == 0), 0);
  for (uint64_t id = 3; id < 5; ++id) ASSERT_EQ(qp.receive(id), 0);
  qp.deliver(8);
  qp.fail_at(kNearTheWrap + 1, gdma::VendorError::kRxRemoteAccessNak);

  std::array<std::vector<std::pair<uint64_t, ibv_wc_status>>, 2> sides;
  for (const ibv_wc& wc : cq.poll(10)) sides[wc.wr_id >= 3].emplace_back(wc.wr_id, wc.status);
  EXPECT_EQ(sides[0],
            (decltype(sides)::value_type{
                {0, IBV_WC_SUCCESS}, {1, IBV_WC_REM_ACCESS_ERR}, {2, IBV_WC_WR_FLUSH_ERR}}));
  EXPECT_EQ(sides[1], (decltype(sides)::value_type{{3, IBV_WC_SUCCESS}, {4, IBV_WC_WR_FLUSH_ERR}}));
  EXPECT_EQ(cq.queue.work(), 0u);
}

TEST(QueuePair, APollerSeesEveryRecordThatADoorbellAnnounced) {
  constexpr uint32_t kRequests = 20'000;
  BareCq cq;
  BareQp qp(cq, 0x208, kNearTheWrap);
  std::atomic<bool> abandoned = false;
  std::thread poster([&] {
    for (uint32_t id = 0; id < kRequests; ++id) {
      while (qp.send(id, IBV_WR_RDMA_WRITE, 8, true) != 0 && !abandoned) std::this_thread::yield();
    }
  });
  for (uint32_t done = 0; done < kRequests && !HasFailure();) {
    const auto rung = uint32_t(cq.doorbell(gdma::doorbell::kSendQueue) >> 32) /
                      gdma::wqe_bytes(gdma::kLargeOobEnd, 1);
    if (rung == done) {
      std::this_thread::yield();
      continue;
    }
    qp.acknowledge(kNearTheWrap + rung - 1);
    for (const ibv_wc& completion : cq.poll(BareQp::kDepth)) EXPECT_EQ(completion.wr_id, done++);
    EXPECT_EQ(done, rung);
  }
  abandoned = true;
  poster.join();
}

}  // namespace
}  // namespace mana::test
