// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <gtest/gtest.h>

#include <memory>

#include "tests/datapath/bare_queues.h"

namespace mana::test {
namespace {

// Nothing public says how firmware spaces its ids.
TEST(RouteTable, EachCqeReachesItsOwnQpAtAnySpacingOfIds) {
  for (const uint32_t stride : {4u, 64u, 1u << 16}) {
    BareCq cq;
    std::vector<std::unique_ptr<BareQp>> qps;
    for (uint32_t i = 1; i <= 200; ++i) {
      qps.push_back(std::make_unique<BareQp>(cq, i * stride, gdma::Psn(0)));
      if (i % 3 == 0) qps[i / 2].reset();
    }
    for (const auto& qp : qps) {
      if (!qp) continue;
      ASSERT_EQ(qp->send(1, IBV_WR_SEND, 8, true), 0);
      ASSERT_EQ(qp->receive(2), 0);
      qp->acknowledge(gdma::Psn(0));
      qp->deliver(8);
      const std::vector<ibv_wc> completions = cq.poll(3);
      ASSERT_EQ(completions.size(), 2u);
      for (const ibv_wc& completion : completions) EXPECT_EQ(completion.qp_num, qp->number());
    }
  }
}

TEST(RouteTable, AnIdThatIsReusedBeforeItsOldQpLeavesGoesToTheNewOne) {
  BareCq cq;
  auto old_qp = std::make_unique<BareQp>(cq, 0x208, gdma::Psn(0));
  ASSERT_EQ(old_qp->receive(1), 0);
  BareQp qp(cq, 0x208, gdma::Psn(0));
  for (const uint64_t id : {2, 3}) {
    ASSERT_EQ(qp.receive(id), 0);
    qp.deliver(8);
    const std::vector<ibv_wc> completions = cq.poll(2);
    ASSERT_EQ(completions.size(), 1u);
    EXPECT_EQ(completions[0].wr_id, id);
    old_qp.reset();
  }
}

}  // namespace
}  // namespace mana::test
