// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What the provider writes, and asks of the kernel, when it is unsure of an FMR's key.
#include <cerrno>

#include "gdma/wqe.h"
#include "tests/scripted/script.h"
#include "tests/support/extended.h"

namespace mana::test {
namespace {

class FmrKey : public testing::Test {
 protected:
  void TearDown() override { s.qp.destroy(); }

  int try_map() const {
    const manadv_fmr_range range{page.mr(), page.data(), kPageBytes};
    return manadv_map_fmr(fmr.get(), &range, 1, 0, 0);
  }
  int try_unmap() const { return manadv_map_fmr(fmr.get(), nullptr, 0, 0, 0); }
  Send invalidation(uint64_t id) const { return wr::local_inv(id, fmr->rkey); }

  void reconnect() {
    s.qp.move_to(IBV_QPS_RESET);
    s.connect(s.qp);
  }

  // Each of these three leaves the QP as good as new.
  void make_valid() {
    check(try_map(), "manadv_map_fmr");
    s.qp.post(registration(1, fmr.get()));
    s.qp.finish_mmq(1);
    EXPECT_EQ(s.cq.take(), "1 ok");
    reconnect();
  }
  void lose_registration() {
    check(try_map(), "manadv_map_fmr");
    s.qp.post(registration(1, fmr.get()));
    reconnect();
  }
  void register_in_err() {
    s.qp.move_to(IBV_QPS_ERR);
    lose_registration();
  }

  // Of the MMQ's request with this index.
  bool fenced(uint32_t index) const {
    using namespace gdma;
    return wqe_header::Fence::get(s.qp.rings.mmq.word(index * kMmqWqeBytes + wqe_header::kOffset));
  }

  Script s{played(sim::Profile::kProposed),
           {.send_sges = 1, .send_ops = kAllSendOps | IBV_QP_EX_WITH_LOCAL_INV}};
  Buffer page{s.pd.get(), kPageBytes};
  Owned<manadv_fmr, manadv_free_fmr> fmr{checked(manadv_alloc_fmr(s.pd.get(), 1), "an FMR")};
};

TEST_F(FmrKey, V52_OnlyTheFirstInvalidationOfAValidKeyGoesUnfenced) {
  ASSERT_EQ(try_map(), 0);
  s.qp.post({invalidation(0), registration(1, fmr.get()), wr::local_inv(2, fmr->rkey ^ 1),
             wr::local_inv(3, page.mr()->rkey), invalidation(4), invalidation(5)});
  EXPECT_EQ((std::vector{fenced(0), fenced(1), fenced(2), fenced(3), fenced(4), fenced(5)}),
            (std::vector{true, false, true, true, false, true}));
}

TEST_F(FmrKey, V52_TheKeyOfAFreedFmrIsFenced) {
  make_valid();
  const Send request = invalidation(1);
  fmr.reset();
  s.qp.post(request);
  EXPECT_TRUE(fenced(0));
}

TEST_F(FmrKey, V52_AKeyOfAnotherPdIsFencedAndStaysBusy) {
  make_valid();
  const Pd other(checked(manadv_alloc_fmr_pd(s.device.context()), "manadv_alloc_fmr_pd"));
  PlayedQp stranger(s.rig, s.device, other.get(), s.cq, s.cq, kOneSge);
  s.connect(stranger).post(invalidation(1));
  EXPECT_TRUE(gdma::wqe_header::Fence::get(stranger.rings.mmq.word(gdma::wqe_header::kOffset)));
  EXPECT_EQ(try_map(), EBUSY);
}

TEST_F(FmrKey, V52_AKeyInDoubtIsFenced) {
  lose_registration();
  s.qp.post(invalidation(1));
  EXPECT_TRUE(fenced(0));
  s.qp.finish_mmq(1);
  EXPECT_EQ(s.cq.take(), "1 ok");
  reconnect();

  make_valid();
  s.qp.post(invalidation(1));
  EXPECT_FALSE(fenced(0));
  reconnect();
  s.qp.post(invalidation(1));
  EXPECT_TRUE(fenced(0));
}

TEST_F(FmrKey, V52_ARegistrationOverAKeyInDoubtIsFenced) {
  make_valid();
  s.qp.post(invalidation(1));
  ASSERT_EQ(try_map(), 0);
  reconnect();
  s.qp.post(registration(1, fmr.get()));
  EXPECT_TRUE(fenced(0));
}

TEST_F(FmrKey, NoMappingIsPreparedOverAKeyInDoubt) {
  make_valid();
  s.qp.post(invalidation(1));
  ASSERT_EQ(try_map(), 0);
  reconnect();
  EXPECT_EQ(try_map(), EBUSY);
}

TEST_F(FmrKey, OneThatNeverReachedTheAdapterIsInvalidatedWithoutAWqe) {
  register_in_err();
  s.qp.post(invalidation(1));
  EXPECT_EQ(s.doorbells(), "");
  const std::vector<ibv_wc> completions = s.cq.poll();
  ASSERT_EQ(describe(completions), "1 ok");
  EXPECT_EQ(completions[0].opcode, IBV_WC_LOCAL_INV);
}

TEST_F(FmrKey, AnInvalidationWithoutAWqeKeepsItsTurnAndTakesNoSerialNumber) {
  register_in_err();
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(s.qp);
  ibv_wr_start(qp);
  build(qp, invalidation(9));
  ibv_wr_abort(qp);
  post_batch(s.qp, {silent(1, 2), invalidation(2), signaled(3)});
  EXPECT_EQ(s.doorbells(), "SQ 128");
  EXPECT_EQ(s.qp.rings.send.word(64 + gdma::send_oob::kSsn), 2u);
  EXPECT_EQ(s.cq.take(), "");
  s.qp.acknowledge(100);
  EXPECT_EQ(s.cq.take(), "");
  EXPECT_EQ(s.doorbells(), "arm 101");
  s.qp.acknowledge(101);
  EXPECT_EQ(s.cq.take(), "2 ok");
  s.qp.acknowledge(102);
  EXPECT_EQ(s.cq.take(), "3 ok");
}

// No CQE would ever tell that the request before it had finished.
TEST_F(FmrKey, V28_BehindAnUnsignaledMmqRequestAnInvalidationAlwaysGetsAWqe) {
  register_in_err();
  s.qp.post({wr::local_inv(1, 0x77'7700).unsignaled(), invalidation(2)});
  EXPECT_EQ(s.doorbells(), "MMQ 128");
}

TEST_F(FmrKey, AnInvalidationWithoutAWqeIsFlushedLikeAnyOther) {
  register_in_err();
  s.qp.post({signaled(1), invalidation(2)});
  s.qp.fail_send(VendorError::kRxRemoteAccessNak, 100);
  EXPECT_EQ(s.cq.take(), "1 remote access error, 2 flushed");

  reconnect();
  s.qp.post({wr::local_inv(1, page.mr()->rkey), invalidation(2)});
  EXPECT_EQ(s.cq.take(), "");
  s.qp.fail_mmq(VendorError::kTxAtbCmdIllegal, 1);
  EXPECT_EQ(s.cq.take(), "1 local protection error, 2 flushed");

  reconnect();
  s.qp.move_to(IBV_QPS_ERR);
  s.qp.post(invalidation(1));
  EXPECT_EQ(s.cq.take(), "1 flushed");
}

TEST_F(FmrKey, UnmappingAsksNothingOfTheKernelWhileAnInvalidationIsUnderWayOrDone) {
  make_valid();
  const uint64_t commands = s.rig.kernel().command_count();
  s.qp.post(invalidation(1));
  EXPECT_EQ(try_unmap(), 0);
  EXPECT_EQ(try_unmap(), 0);
  s.qp.finish_mmq(1);
  EXPECT_EQ(s.cq.take(), "1 ok");
  EXPECT_EQ(try_unmap(), 0);
  EXPECT_EQ(s.rig.kernel().command_count(), commands);
}

TEST_F(FmrKey, AnUnmappingThatTheKernelRefusesChangesNothing) {
  lose_registration();
  for (const uint64_t command : {1, 2}) {
    s.rig.kernel().fail_command(command, EPROTO);
    EXPECT_EQ(try_unmap(), EPROTO) << command;
    ASSERT_EQ(ibv_dereg_mr(page.mr()), EBUSY) << command;
  }
  EXPECT_EQ(try_unmap(), 0);
  page.deregister();
}

}  // namespace
}  // namespace mana::test
