// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <stdexcept>

#include "tests/support/fixture/child.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

using Fork = Pair;

TEST_F(Fork, V90_ChildrenComeAndGoUnderLoad) {
  if (ibv_is_fork_initialized() == IBV_FORK_DISABLED)
    GTEST_SKIP() << "this kernel needs ibv_fork_init: set RDMAV_FORK_SAFE";
  for (uint64_t round = 0; round < 5; ++round) {
    a.buffer.fill(round);
    a.qp.post(repeat(prepare(IBV_WR_RDMA_WRITE, 0, a.buffer.size()), 16));
    Child child([](const Line& parent) { parent.hear<bool>(); });
    ASSERT_TRUE(yields(a.send_cq, succeeded(0, 16)));
    ASSERT_TRUE(b.buffer.holds(round));
    ASSERT_TRUE(carries_traffic(a, b));  // writes to rings and buffers that the child shares
    child.say(true);
    ASSERT_TRUE(child.succeeded());
    ASSERT_TRUE(carries_traffic(b, a));
  }
}

TEST_F(Fork, V90_AChildWithItsOwnContextReachesItsParent) {
  a.renew({});
  Child child([](const Line& parent) {
    const Device own;
    const Endpoint side(own, Role::kResponder);
    parent.say(side.qp.address());
    side.qp.connect_to(parent.hear<Address>());
    side.buffer.fill(7);
    side.qp.post(wr::send(1, {side.buffer.sge()}));
    if (!yields(side.send_cq, succeeded(1))) throw std::runtime_error("the SEND failed");
  });
  a.qp.connect_to(child.hear<Address>());
  a.qp.post(wr::recv(1, {a.buffer.sge()}));
  child.say(a.qp.address());
  EXPECT_TRUE(yields(a.recv_cq, succeeded(1)));
  EXPECT_TRUE(a.buffer.holds(7));
  EXPECT_TRUE(child.succeeded());
}

}  // namespace
}  // namespace mana::test
