// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Error CQEs and flushing.
#include <cerrno>
#include <map>

#include "gdma/doorbell.h"
#include "tests/scripted/script.h"

namespace mana::test {
namespace {

MANA_IN_BOTH_FORMATS(Errors);

ibv_qp_state adapters_state(Script& s, const Qp& qp) {
  for (const sim::QpStatus& status : s.rig.adapter().qps()) {
    if (status.number == qp.number()) return static_cast<ibv_qp_state>(status.state);
  }
  return IBV_QPS_UNKNOWN;
}

// A QP with a CQ for each side, and two requests on each.
struct SplitQp {
  explicit SplitQp(Script& s)
      : sends(s.add_cq()), receives(s.add_cq()), qp(s.connect(s.add_qp(sends, receives))) {
    qp.post({silent(1), signaled(2)});
    qp.post({receive(3), receive(4)});
    s.doorbells();
  }

  PlayedCq& sends;
  PlayedCq& receives;
  PlayedQp& qp;
};

TEST_P(Errors, E1_TheRequesterQueuesErrorsBelongToTheSendSide) {
  for (WorkRing QpRings::*queue : {&QpRings::send, &QpRings::read}) {
    Script s(GetParam());
    s.qp.post(silent(1));
    s.qp.post(receive(2));
    s.cq.ring.push(cqe::error((s.qp.rings.*queue).name, VendorError::kRxGfid, 100));
    EXPECT_EQ(s.cq.take(), "1 local access error, 2 flushed");
  }
}

TEST_P(Errors, E1_TheResponderQueuesErrorsBelongToTheReceiveSide) {
  for (WorkRing QpRings::*queue : {&QpRings::recv, &QpRings::responder}) {
    Script s(GetParam());
    const SplitQp split(s);
    split.receives.ring.push(cqe::error((split.qp.rings.*queue).name, VendorError::kRxGfid, 101));
    EXPECT_EQ(split.receives.take(), "3 local access error, 4 flushed");
    EXPECT_EQ(split.sends.take(), "1 flushed, 2 flushed");
  }
}

TEST_P(Errors, E2_TheRequestThatHoldsThePsnFailsAndThoseBeforeItSucceed) {
  for (const uint32_t psn : {102, 103, 104}) {
    Script s(GetParam());
    s.qp.post({signaled(1), silent(2), silent(3, 3), silent(4)});
    s.qp.fail_send(VendorError::kRxRemoteAccessNak, psn);
    EXPECT_EQ(s.cq.take(), "1 ok, 3 remote access error, 4 flushed") << psn;
  }
}

TEST_P(Errors, E3_AFailureWaitsForRoomInTheArray) {
  Script s(GetParam());
  s.qp.post({signaled(1), silent(2), silent(3)});
  s.qp.fail_send(VendorError::kRxRemoteAccessNak, 101);
  EXPECT_EQ(s.cq.take(0), "");
  for (const char* expected : {"1 ok", "2 remote access error", "3 flushed", ""})
    EXPECT_EQ(s.cq.take(1), expected);
}

TEST_P(Errors, E4_FlushingProceedsThoughTheKernelRefusesTheMoveToErr) {
  Script s(GetParam());
  const SplitQp split(s);
  split.qp.fail_send(VendorError::kRxRemoteAccessNak, 100);
  s.rig.kernel().fail_command(1, EPROTO);
  EXPECT_EQ(split.sends.take(), "1 remote access error, 2 flushed");
  EXPECT_EQ(split.receives.take(), "3 flushed, 4 flushed");
  EXPECT_EQ(split.qp.state(), IBV_QPS_ERR);
}

TEST_P(Errors, E5_U4_AnErrorWithNoRequestToFailStillStopsAndFlushesTheQp) {
  Script s(GetParam());
  s.qp.post({receive(1), receive(2)});
  s.qp.fail_send(VendorError::kTxRetryLimitExceeded, 100);
  EXPECT_EQ(s.cq.take(), "1 flushed, 2 flushed");
  EXPECT_EQ(adapters_state(s, s.qp), IBV_QPS_ERR);
}

TEST_P(Errors, E5_AMoveToErrFlushesBothSidesWithoutAnyCqe) {
  Script s(GetParam());
  const SplitQp split(s);
  split.qp.move_to(IBV_QPS_ERR);
  EXPECT_EQ(split.receives.take(), "3 flushed, 4 flushed");
  EXPECT_EQ(split.sends.take(), "1 flushed, 2 flushed");
}

TEST_P(Errors, E6_WaitingCqesCountBeforeTheRestIsFlushed) {
  Script s(GetParam());
  const SplitQp split(s);
  split.qp.acknowledge(100);
  split.qp.deliver(0);
  split.qp.move_to(IBV_QPS_ERR);
  EXPECT_EQ(split.receives.take(), "3 ok, 4 flushed");
  const std::vector<ibv_wc> sends = split.sends.poll();
  ASSERT_EQ(describe(sends), "2 flushed");
  EXPECT_EQ(sends[0].vendor_err, 0xfffu);
}

TEST_P(Errors, E6_E7_U4_RequestsPostedInErrAreFlushedAndTheirSlotsFreed) {
  Script s(GetParam(), {.send_depth = 2, .recv_depth = 1, .send_sges = 1});
  s.qp.move_to(IBV_QPS_ERR);
  EXPECT_EQ(s.cq.take(), "");
  for (int round = 0; round < 200; ++round) {
    s.qp.post({silent(1), wr::read(2, packets(1))});
    ASSERT_EQ(s.cq.take(), "1 flushed, 2 flushed");
    s.qp.post(receive(3));
    ASSERT_EQ(s.cq.take(), "3 flushed");
  }
}

// The adapter answers an index that it has passed with an event at once.
bool asks_for_an_event(Script& s, const PlayedCq& cq) {
  bool asked = false;
  for (const Doorbell& bell : s.rig.take_doorbells()) {
    const auto high = static_cast<uint32_t>(bell.value >> 32);
    const uint32_t behind = (cq.ring.produced() - high) % (gdma::kOwnerLaps * cq.ring.entries());
    asked |= bell.offset == gdma::doorbell::kCompletionQueue &&
             static_cast<uint32_t>(bell.value) == cq.ring.id() &&
             gdma::doorbell::CqArm::get(high) && behind >= 1 && behind <= cq.ring.entries();
  }
  return asked;
}

TEST_P(Errors, E8_EnteringErrWakesASleeper) {
  Script s(GetParam());
  const SplitQp split(s);
  split.receives.arm();
  EXPECT_FALSE(asks_for_an_event(s, split.receives));
  split.qp.fail_send(VendorError::kRxRemoteAccessNak, 100);
  split.sends.take();
  EXPECT_TRUE(asks_for_an_event(s, split.receives));
}

TEST_P(Errors, E8_PostingInErrWakesASleeper) {
  Script s(GetParam());
  s.qp.move_to(IBV_QPS_ERR);
  for (const bool send : {true, false, true}) {
    s.cq.take();
    s.cq.arm();
    EXPECT_FALSE(asks_for_an_event(s, s.cq));
    send ? s.qp.post(silent(1)) : s.qp.post(receive(1));
    EXPECT_TRUE(asks_for_an_event(s, s.cq));
  }
}

TEST_P(Errors, E8_ArmingWithCompletionsLeftOverWakesAtOnce) {
  Script s(GetParam());
  s.qp.post({signaled(1), signaled(2), signaled(3)});
  s.qp.acknowledge(101);
  EXPECT_EQ(s.cq.take(1), "1 ok");
  s.cq.arm();
  EXPECT_TRUE(asks_for_an_event(s, s.cq));

  EXPECT_EQ(s.cq.take(), "2 ok");
  s.qp.move_to(IBV_QPS_ERR);
  s.cq.arm();
  EXPECT_TRUE(asks_for_an_event(s, s.cq));
}

// The report has had its event, so the adapter would raise no other for it.
TEST_P(Errors, E8_ArmingAgainWithAReportHalfPolledWakesAtOnce) {
  Script s(GetParam());
  s.qp.post({signaled(1), signaled(2)});
  s.cq.arm();
  s.qp.acknowledge(101);
  EXPECT_EQ(s.cq.take(1), "1 ok");
  s.doorbells();
  s.cq.arm();
  EXPECT_TRUE(asks_for_an_event(s, s.cq));
}

TEST_P(Errors, E8_ACqThatIsOnlyPolledIsNeverRung) {
  Script s(GetParam());
  s.qp.post(signaled(1));
  s.qp.move_to(IBV_QPS_ERR);
  s.qp.post(receive(2));
  EXPECT_EQ(s.cq.poll().size(), 2u);
  EXPECT_EQ(s.doorbells().find("CQ"), std::string::npos);
}

TEST_P(Errors, E9_U5_V57_OnlyTheFirstErrorOfASideFailsARequest) {
  for (const size_t array_size : {1, 64}) {
    Script s(GetParam());
    const SplitQp split(s);
    for (const uint32_t psn : {100, 101, 101}) {
      split.qp.fail_send(VendorError::kRxRemoteAccessNak, psn);
      split.qp.fail_recv(VendorError::kRxMsgLenOverflow);
    }
    EXPECT_EQ(drain(split.sends, array_size), "1 remote access error, 2 flushed");
    EXPECT_EQ(drain(split.receives, array_size), "3 local length error, 4 flushed");
  }
}

TEST_P(Errors, V54_TheRequestsBeforeAFlushNoticesPsnHaveSucceeded) {
  for (const auto& [psn, expected] :
       std::map<uint32_t, const char*>{{100, "1 flushed, 2 flushed, 3 flushed"},
                                       {101, "1 ok, 2 flushed, 3 flushed"},
                                       {103, "1 ok, 3 flushed"},
                                       {104, "1 ok, 3 ok"},
                                       {105, "1 flushed, 2 flushed, 3 flushed"}}) {
    Script s(GetParam());
    s.qp.post({signaled(1), silent(2), signaled(3, 2)});
    s.qp.fail_send(VendorError::kRxNotEmptyOnDisable, psn);
    EXPECT_EQ(s.cq.take(), expected) << psn;
  }
}

TEST_P(Errors, V54_AMoveToErrFirstAsksWhatHasFinishedButOnlyOnce) {
  Script s(GetParam());
  for (int life = 0; life < 2; ++life) {
    s.qp.post({signaled(1), signaled(2), signaled(3)});
    s.qp.acknowledge(100);
    s.doorbells();
    ibv_qp_attr attr{.qp_state = IBV_QPS_ERR};
    s.rig.kernel().fail_command(1, EPROTO);
    ASSERT_EQ(ibv_modify_qp(s.qp, &attr, IBV_QP_STATE), EPROTO);
    EXPECT_EQ(s.doorbells(), "arm 100");
    s.qp.acknowledge(101);
    s.qp.move_to(IBV_QPS_ERR);
    EXPECT_EQ(s.doorbells(), "");
    EXPECT_EQ(s.cq.take(), "1 ok, 2 ok, 3 flushed");
    s.qp.move_to(IBV_QPS_RESET);
    s.connect(s.qp);
  }
}

TEST_P(Errors, E10_AResetCancelsAMoveToErrThatIsStillDue) {
  Script s(GetParam());
  s.qp.post({signaled(1), signaled(2)});
  s.qp.fail_send(VendorError::kRxRemoteAccessNak, 101);
  EXPECT_EQ(s.cq.take(1), "1 ok");
  s.qp.move_to(IBV_QPS_RESET);
  s.connect(s.qp).post(signaled(3));
  EXPECT_EQ(s.cq.take(), "");
  EXPECT_EQ(adapters_state(s, s.qp), IBV_QPS_RTS);
}

TEST_P(Errors, E10_ADestroyedQpIsNotMovedToErrLater) {
  Script s(GetParam());
  s.qp.post({signaled(1), signaled(2)});
  s.qp.fail_send(VendorError::kRxRemoteAccessNak, 101);
  EXPECT_EQ(s.cq.take(1), "1 ok");
  s.qp.destroy();
  const uint64_t commands = s.rig.kernel().command_count();
  EXPECT_EQ(s.cq.take(), "");
  EXPECT_EQ(s.rig.kernel().command_count(), commands);
}

std::map<uint32_t, ibv_wc_status> known_codes() {
  const std::map<ibv_wc_status, std::vector<uint32_t>> table{
      {IBV_WC_LOC_LEN_ERR, {0x005, 0x102, 0x10f}},
      {IBV_WC_LOC_QP_OP_ERR,
       {0x109, 0x201, 0x205, 0x209, 0x20a, 0x20b, 0x210, 0x211, 0x215, 0x216, 0x217}},
      {IBV_WC_LOC_PROT_ERR,
       {0x143, 0x183, 0x1c3, 0x202, 0x203, 0x204, 0x206, 0x207, 0x208, 0x220, 0x221, 0x222, 0x223,
        0x224, 0x225, 0x226, 0x227}},
      {IBV_WC_LOC_ACCESS_ERR, {0x10b}},
      {IBV_WC_REM_INV_REQ_ERR, {0x003}},
      {IBV_WC_REM_ACCESS_ERR, {0x043, 0x083, 0x0c3, 0x162}},
      {IBV_WC_REM_OP_ERR, {0x161, 0x163}},
      {IBV_WC_RNR_RETRY_EXC_ERR, {0x164}},
      {IBV_WC_RETRY_EXC_ERR, {0x1c6}},
      {IBV_WC_FATAL_ERR,
       {0x108, 0x10a, 0x10c, 0x111, 0x145, 0x185, 0x1c5, 0x212, 0x213, 0x214, 0x218}},
      {IBV_WC_WR_FLUSH_ERR, {0x1c7}}};
  std::map<uint32_t, ibv_wc_status> statuses;
  for (const auto& [status, codes] : table) {
    for (const uint32_t code : codes) statuses[code] = status;
  }
  return statuses;
}

TEST(VendorCodes, V60_ThePeersBadKeyIsALocalErrorOfAReceive) {
  for (const uint32_t code : {0x043, 0x083, 0x0c3}) {
    Script s(Format::kLegacy);
    s.qp.post(receive(1));
    s.qp.fail_recv(static_cast<VendorError>(code));
    EXPECT_EQ(s.cq.take(), "1 local access error") << code;
  }
}

TEST(VendorCodes, V66_EachGivesItsStatusAndAnyOtherAGeneralError) {
  const std::map<uint32_t, ibv_wc_status> known = known_codes();
  Script s(Format::kLegacy);
  for (uint32_t code = 0; code <= 0x3ff; ++code) {
    code % 2 ? s.qp.post(silent(1)) : s.qp.post(receive(1));
    const auto error = static_cast<VendorError>(code);
    code % 2 ? s.qp.fail_send(error, kFirstPsn) : s.qp.fail_recv(error);
    const ibv_wc wc = s.cq.poll().at(0);
    EXPECT_EQ(wc.status, known.contains(code) ? known.at(code) : IBV_WC_GENERAL_ERR) << code;
    EXPECT_TRUE(wc.vendor_err == code || wc.status == IBV_WC_WR_FLUSH_ERR) << code;
    s.qp.move_to(IBV_QPS_RESET);
    s.connect(s.qp);
  }
}

}  // namespace
}  // namespace mana::test
