// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Nothing of a QP's past survives RESET or destroy.
#include <cerrno>

#include "tests/scripted/script.h"

namespace mana::test {
namespace {

MANA_IN_BOTH_FORMATS(Reset);

void leave_cqes_behind(const PlayedQp& qp) {
  qp.post({signaled(1), signaled(2)});
  qp.post({receive(3), receive(4)});
  qp.acknowledge(100);
  qp.deliver(0);
  qp.fail_send(VendorError::kRxRemoteAccessNak, 101);
  qp.fail_recv(VendorError::kRxMsgLenOverflow);
}

// The new requests have the PSNs and ring positions that the old CQEs name.
void expect_a_fresh_start(PlayedQp& qp, const PlayedCq& sends, const PlayedCq& receives) {
  qp.post({signaled(5), signaled(6)});
  qp.post(receive(7));
  EXPECT_EQ(sends.take() + receives.take(), "");
  qp.acknowledge(101);
  EXPECT_EQ(sends.take(), "5 ok, 6 ok");
  qp.deliver(0);
  EXPECT_EQ(receives.take(), "7 ok");
}

TEST_P(Reset, X1_U6_UnpolledCqesDoNotReachTheNextLife) {
  Script s(GetParam());
  PlayedCq& receives = s.add_cq();
  PlayedQp& qp = s.connect(s.add_qp(s.cq, receives));
  leave_cqes_behind(qp);
  qp.move_to(IBV_QPS_RESET);
  expect_a_fresh_start(s.connect(qp), s.cq, receives);
}

TEST_P(Reset, X1_AHalfPolledReportAndAHalfDoneFlushAreDropped) {
  for (const bool flushing : {false, true}) {
    Script s(GetParam());
    s.qp.post({signaled(1), signaled(2), signaled(3)});
    flushing ? s.qp.move_to(IBV_QPS_ERR) : s.qp.acknowledge(102);
    EXPECT_EQ(s.cq.poll(1).size(), 1u);
    s.qp.move_to(IBV_QPS_RESET);
    expect_a_fresh_start(s.connect(s.qp), s.cq, s.cq);
  }
}

TEST_P(Reset, X1_V3_AResetThatTheKernelRefusesDropsNothing) {
  Script s(GetParam());
  s.qp.post({signaled(1), signaled(2)});
  s.qp.acknowledge(100);
  s.rig.kernel().fail_command(1, EPROTO);
  EXPECT_EQ(s.qp.try_modify(to_state(IBV_QPS_RESET)), EPROTO);
  EXPECT_EQ(s.qp.state(), IBV_QPS_RTS);
  s.qp.acknowledge(101);
  EXPECT_EQ(s.cq.take(), "1 ok, 2 ok");
}

TEST_P(Reset, V3_AMoveToErrThatTheKernelRefusesFlushesNothing) {
  Script s(GetParam());
  s.qp.post(signaled(1));
  s.rig.kernel().fail_command(1, ETIMEDOUT);
  EXPECT_EQ(s.qp.try_modify(to_state(IBV_QPS_ERR)), ETIMEDOUT);
  EXPECT_EQ(s.cq.take(), "");
  s.qp.acknowledge(100);
  EXPECT_EQ(s.cq.take(), "1 ok");
}

TEST_P(Reset, V3_AQpThatTheKernelRefusesToDestroyCarriesOn) {
  Script s(GetParam());
  s.qp.post({signaled(1), signaled(2)});
  s.doorbells();
  s.qp.acknowledge(100);
  s.rig.kernel().fail_command(1, ETIMEDOUT);
  EXPECT_EQ(ibv_destroy_qp(s.qp), ETIMEDOUT);
  EXPECT_EQ(s.cq.take(), "1 ok");
  EXPECT_EQ(s.doorbells(), "arm 101");
  s.qp.acknowledge(101);
  EXPECT_EQ(s.cq.take(), "2 ok");
}

TEST_P(Reset, X2_U6_TheNextOwnerOfTheIdsInheritsNoCqe) {
  Script s(GetParam());
  PlayedCq& receives = s.add_cq();
  PlayedQp& first = s.connect(s.add_qp(s.cq, receives));
  leave_cqes_behind(first);
  first.destroy();
  PlayedQp& second = s.connect(s.add_qp(s.cq, receives));
  ASSERT_EQ(second.number(), first.number());
  expect_a_fresh_start(second, s.cq, receives);
}

TEST_P(Reset, X3_BothSidesLeaveASharedCqAndOtherQpsLoseNothing) {
  for (const bool destroy : {false, true}) {
    Script s(GetParam());
    const PlayedQp& other = s.connect(s.add_qp(s.cq, s.cq));
    other.post({receive(8), receive(9)});
    other.deliver(0);
    leave_cqes_behind(s.qp);
    other.deliver(32);
    destroy ? s.qp.destroy() : s.qp.move_to(IBV_QPS_RESET);
    EXPECT_EQ(s.cq.take(), "8 ok, 9 ok");
  }
}

TEST_P(Reset, X4_ResetRewindsTheRingsButInitAndTheCqKeepTheirPlaces) {
  Script s(GetParam());
  s.qp.post({wr::read(1, packets(1)), signaled(2)});
  s.qp.post(receive(3));
  s.qp.acknowledge(100);
  EXPECT_EQ(s.cq.take(), "1 ok");
  s.qp.move_to(IBV_QPS_RESET);
  if (const gdma::RollbackArea* area = s.qp.rings.rollback) {
    EXPECT_EQ(area->left_units | area->right_units, 0u);
  }

  s.qp.modify(to_init({}));
  s.doorbells();
  s.qp.post(receive(4));
  s.qp.modify(to_init({}));
  s.qp.post(receive(5));
  EXPECT_EQ(s.doorbells(), "RQ 32+1, RQ 64+1");
  s.connect(s.qp).post(wr::read(6, packets(1)));
  EXPECT_EQ(s.doorbells(), read_bell(GetParam(), 32, 1) + ", SQ 64");
  s.qp.deliver(0);
  EXPECT_EQ(s.cq.take(), "4 ok");
}

}  // namespace
}  // namespace mana::test
