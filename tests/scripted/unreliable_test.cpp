// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// UC and UD, whose send CQEs name a WQE where RC's report a PSN.
#include "tests/scripted/script.h"

namespace mana::test {
namespace {

class Unreliable : public testing::TestWithParam<ibv_qp_type> {
 protected:
  void post(std::vector<Send> list) {
    for (Send& request : list) {
      if (GetParam() == IBV_QPT_UD) request.wr.wr.ud = {ah_.get(), 1, 1};
    }
    s_.qp.post(list);
  }

  // Of the nth request; each takes 64 bytes.
  void report_sent(uint32_t n) { s_.cq.ring.push(cqe::sent(s_.qp.rings.send.name, 64 * (n - 1))); }

  Script s_{played(sim::Profile::kProposed), {.send_sges = 1, .recv_sges = 1, .type = GetParam()}};
  ibv_ah_attr route_ = route_to(s_.device.gid(1, 0), {});
  Owned<ibv_ah, ibv_destroy_ah> ah_{checked(ibv_create_ah(s_.pd.get(), &route_), "an AH")};
};

INSTANTIATE_TEST_SUITE_P(, Unreliable, testing::Values(IBV_QPT_UC, IBV_QPT_UD),
                         [](const auto& type) { return type.param == IBV_QPT_UC ? "UC" : "UD"; });

TEST_P(Unreliable, S9_ACqeRetiresUpToTheWqeThatItNames) {
  post({silent(1), signaled(2), silent(3), signaled(4)});
  report_sent(2);
  EXPECT_EQ(s_.cq.take(), "2 ok");
  report_sent(4);
  EXPECT_EQ(s_.cq.take(), "4 ok");
}

TEST_P(Unreliable, S9_ACqeThatNamesNoWqeOrSkipsASignaledOneIsDropped) {
  post({signaled(1), signaled(2)});
  report_sent(3);
  report_sent(2);
  EXPECT_EQ(s_.cq.take(), "");
  report_sent(1);
  report_sent(1);
  EXPECT_EQ(s_.cq.take(), "1 ok");
}

TEST_P(Unreliable, A1_NoPsnIsEverArmed) {
  s_.qp.move_to(IBV_QPS_RESET);
  s_.qp.connect_to(s_.qp.address());
  post({signaled(1)});
  report_sent(1);
  s_.cq.ring.push(cqe::psn_progress(s_.qp.rings.send.name, 0));
  EXPECT_EQ(s_.cq.take(), "1 ok");
  EXPECT_EQ(s_.doorbells(), "SQ 64");
}

TEST_P(Unreliable, E2_UcFailsTheRequestThatHoldsThePsnAndUdTheOldest) {
  post({signaled(1), signaled(2), signaled(3)});
  s_.qp.post(receive(4));
  s_.qp.fail_send(VendorError::kTxAtbMsgConfig, kFirstPsn + 1);
  EXPECT_EQ(s_.cq.take(), GetParam() == IBV_QPT_UC
                              ? "1 ok, 2 local protection error, 3 flushed, 4 flushed"
                              : "1 local protection error, 2 flushed, 3 flushed, 4 flushed");
}

TEST_P(Unreliable, V52_AnErrorPassesOverUnsignaledSuccesses) {
  post({silent(1), silent(2), signaled(3)});
  s_.qp.fail_send(VendorError::kTxAtbMsgConfig, kFirstPsn + 1);
  EXPECT_EQ(s_.cq.take(), "2 local protection error, 3 flushed");
}

}  // namespace
}  // namespace mana::test
