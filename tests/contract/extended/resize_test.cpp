// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class Resize : public Pair {
 protected:
  static constexpr uint32_t kDepth = 100;

  Resize() : Pair({.notified = true}) {}

  // As SPDK does for each new connection: grows the CQ, then adds a QP, here connected to itself.
  const Qp& grow() {
    const int entries = static_cast<int>(2 * kDepth * (qps.size() + 1));
    check(ibv_resize_cq(cq, entries), "ibv_resize_cq");
    EXPECT_GE(cq.get()->cqe, entries);
    const Qp& qp = qps.emplace_back(a.make_qp(cq, cq, {kDepth, kDepth}));
    qp.connect_to(qp.address());
    return qp;
  }

  static void load(const Qp& qp, size_t count) {
    qp.post(repeat(wr::recv(0), count));
    qp.post(repeat(wr::send(0).unsignaled(), count));
  }

  Cq cq{device, 1, a.channel.get(), this};
  std::vector<Qp> qps;
};

TEST_F(Resize, ACqGrowsWithCompletionsInItAndTrafficUnderWay) {
  for (int i = 0; i < 24; ++i) load(grow(), kDepth);
  const std::vector<ibv_wc> all = cq.wait(qps.size() * kDepth);
  for (const Qp& qp : qps) ASSERT_TRUE(match(of_qp(all, qp.number()), succeeded(0, kDepth)));
  EXPECT_TRUE(is_empty(cq));
}

TEST_F(Resize, OneArmCoversTheOldestAndTheNewestQp) {
  for (int i = 0; i < 12; ++i) grow();
  for (const Qp& qp : qps) {
    cq.arm();
    settle();
    while (try_cq_event(a.channel.get())) continue;
    cq.arm();
    qp.post(wr::write(1));
    ASSERT_EQ(wait_cq_event(device, a.channel.get()), cq.get());
    ASSERT_TRUE(yields(cq, succeeded(1)));
  }
  // Destroying the CQ would hang if the events of some ring were not counted.
}

TEST_F(Resize, AnArmFromBeforeTheResizeCoversLaterQps) {
  grow();
  cq.arm();
  for (int i = 0; i < 12; ++i) grow();
  qps.back().post(wr::write(1));
  EXPECT_EQ(wait_cq_event(device, a.channel.get()), cq.get());
}

TEST_F(Resize, ABusyQpDoesNotStarveThoseOfAnotherRing) {
  for (int i = 0; i < 12; ++i) grow();
  for (const auto& [busy, quiet] :
       {std::pair{&qps.front(), &qps.back()}, {&qps.back(), &qps.front()}}) {
    load(*busy, kDepth);
    load(*quiet, 1);
    settle();
    size_t turns = 0;
    for (int poll = 0; poll < 4; ++poll) turns += of_qp(cq.wait(2), quiet->number()).size();
    EXPECT_EQ(turns, 1U);
    cq.wait(kDepth + 1 - 8);
    busy->post(wr::write(1));  // frees the slots of the unsignaled SENDs
    quiet->post(wr::write(1));
    ASSERT_TRUE(yields(cq, succeeded(1) + succeeded(1)));
  }
}

TEST_F(Resize, FlushAndDestroyReachEveryRing) {
  for (int i = 0; i < 12; ++i) load(grow(), 2);
  settle();
  for (size_t i = 0; i < qps.size(); ++i) {
    qps[i].post(wr::recv(2));
    i % 2 ? qps[i].destroy() : qps[i].move_to(IBV_QPS_ERR);
  }
  settle();
  std::vector<ibv_wc> all = cq.poll(1000);
  // Whether a SEND that had finished is flushed depends on what the adapter had reported.
  std::erase_if(all, [](const ibv_wc& wc) { return wc.status && wc.wr_id < 2; });
  for (size_t i = 0; i < qps.size(); ++i) {
    EXPECT_TRUE(
        match(of_qp(all, qps[i].number()), i % 2 ? Outcomes{} : succeeded(0, 2) + flushed(2)));
  }
}

// The adapter cannot move a QP to another ring, so promising it more room would be a lie.
TEST_F(Resize, GrowingForReceivesOfAnExistingQpWorksOrIsEbusy) {
  constexpr uint32_t kReceives = 2000;
  const Qp qp = a.make_qp(cq, cq, {kReceives, kReceives});
  qp.connect_to(qp.address());
  const int before = cq.get()->cqe;
  const int error = ibv_resize_cq(cq, 2 * kReceives);
  ASSERT_TRUE(error == 0 || (error == EBUSY && cq.get()->cqe == before)) << errno_name(error);
  const size_t count = error ? 1 : kReceives;
  load(qp, count);
  settle();
  EXPECT_TRUE(yields(cq, succeeded(0, count)));
}

TEST_F(Resize, ShrinkingLosesNothing) {
  load(grow(), 10);
  settle();
  EXPECT_EQ(ibv_resize_cq(cq, 20), 0);
  EXPECT_GE(cq.get()->cqe, 20);
  EXPECT_TRUE(yields(cq, succeeded(0, 10)));
}

TEST_F(Resize, ABadSizeIsEinval) {
  const int before = cq.get()->cqe;
  for (const int entries : {0, -1, device.attributes().max_cqe + 1, INT32_MAX})
    EXPECT_EQ(ibv_resize_cq(cq, entries), EINVAL) << entries;
  EXPECT_EQ(cq.get()->cqe, before);
}

}  // namespace
}  // namespace mana::test
