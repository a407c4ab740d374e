// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The memory-management queue: its fences, and merging its progress with the send queue's.
#include <cerrno>

#include "gdma/wqe.h"
#include "tests/scripted/script.h"

namespace mana::test {
namespace {

// The header's two fence bits and the descriptor's, then the other queue's serial number.
std::string fences_at(const WorkRing& ring, uint32_t start) {
  using namespace gdma;
  const uint32_t header = ring.word(start + wqe_header::kOffset);
  const auto bit = [](bool set) { return std::string(set ? "1" : "0"); };
  return bit(wqe_header::Fence::get(header)) + bit(wqe_header::FenceExtended::get(header)) +
         bit(send_request::Fence::get(ring.word(start + send_request::kOffset))) + " " +
         std::to_string(ring.word(start + send_oob::kOtherSerial));
}

TEST(Mmq, M1_OnlyTheFirstSendAfterTheMmqWaitsForIt) {
  FmrScript s;
  s.qp.post({silent(1), silent(2).fenced(), s.invalidation(3), s.invalidation(4).fenced(),
             silent(5), silent(6), s.invalidation(7)});
  s.qp.post(silent(8).fenced());
  const WorkRing& send = s.qp.rings.send;
  const WorkRing& mmq = s.qp.rings.mmq;
  EXPECT_EQ((std::vector{fences_at(send, 0), fences_at(send, 64), fences_at(send, 128),
                         fences_at(send, 192), fences_at(send, 256)}),
            (std::vector<std::string>{"000 0", "100 0", "101 3", "000 0", "111 4"}));
  EXPECT_EQ((std::vector{fences_at(mmq, 0), fences_at(mmq, 64), fences_at(mmq, 128)}),
            (std::vector<std::string>{"000 102", "110 102", "000 104"}));
}

TEST(Mmq, M1_AResetForgetsTheFenceThatWasDue) {
  FmrScript s;
  s.qp.post(s.invalidation(1));
  s.qp.move_to(IBV_QPS_RESET);
  s.connect(s.qp).post(silent(2));
  EXPECT_EQ(fences_at(s.qp.rings.send, 0), "000 0");
}

TEST(Mmq, M2_AReportCompletesRequestsUpToItsFsnWithoutPsnOrArming) {
  FmrScript s;
  s.qp.post({s.invalidation(1), s.invalidation(2), s.invalidation(3), signaled(4)});
  EXPECT_EQ(s.doorbells(), "MMQ 192, SQ 64");
  EXPECT_EQ(s.qp.rings.send.word(gdma::send_request::kOffset) >> 8, kFirstPsn);
  EXPECT_EQ(s.qp.rings.send.word(gdma::send_oob::kSsn), 1u);
  s.qp.finish_mmq(2);
  EXPECT_EQ(s.cq.take(), "1 ok, 2 ok");
  EXPECT_EQ(s.doorbells(), "");
}

TEST(Mmq, M2_AReportOfAnOldOrUnpostedFsnCompletesNothing) {
  FmrScript s;
  s.qp.post({s.invalidation(1), s.invalidation(2)});
  s.qp.finish_mmq(1);
  EXPECT_EQ(s.cq.take(), "1 ok");
  for (const uint32_t fsn : {0, 1, 3, 1 << 23}) s.qp.finish_mmq(fsn);
  EXPECT_EQ(s.cq.take(), "");
}

TEST(Mmq, M3_AFinishedSendProvesTheMmqRequestsBeforeIt) {
  FmrScript s;
  s.qp.post({s.invalidation(1), s.invalidation(2), signaled(3), s.invalidation(4)});
  s.qp.acknowledge(100);
  for (const char* expected : {"1 ok", "2 ok", "3 ok", ""}) EXPECT_EQ(s.cq.take(1), expected);
}

TEST(Mmq, M3_AFinishedFencedMmqRequestProvesTheSendsBeforeIt) {
  FmrScript s;
  s.qp.post({signaled(1), signaled(2, 3), s.invalidation(3).fenced(), signaled(4)});
  s.qp.finish_mmq(1);
  for (const char* expected : {"1 ok", "2 ok", "3 ok", ""}) EXPECT_EQ(s.cq.take(1), expected);
}

TEST(Mmq, M4_AnUnsignaledSendsFenceRetiresUnsignaledMmqRequests) {
  Script s(Format::kExtended, {.send_depth = 2, .send_sges = 1});
  for (uint32_t round = 0; round < 200; ++round) {
    ASSERT_EQ(s.qp.try_post({invalidation(1).unsignaled(), silent(2)}).error, 0) << round;
    s.qp.acknowledge(kFirstPsn + round);
    ASSERT_EQ(s.cq.take(), "");
  }
}

TEST(Mmq, M4_AnUnsignaledMmqRequestsFenceStillProvesTheSendsBeforeIt) {
  FmrScript s;
  s.qp.post({signaled(1), s.invalidation(2).unsignaled().fenced(), s.invalidation(3)});
  s.qp.finish_mmq(2);
  EXPECT_EQ(s.cq.take(), "1 ok, 3 ok");
}

TEST(Mmq, M5_AnUnfencedCompletionWaitsForEarlierSendsAndTheirPsnIsArmed) {
  FmrScript s;
  s.qp.post({silent(1), silent(2, 5), s.invalidation(3), signaled(4)});
  s.doorbells();
  s.qp.finish_mmq(1);
  s.qp.acknowledge(100);
  EXPECT_EQ(s.cq.take(), "");
  EXPECT_EQ(s.doorbells(), "arm 105");
  s.qp.acknowledge(105);
  EXPECT_EQ(s.cq.take(), "3 ok");
  EXPECT_EQ(s.doorbells(), "arm 106");
}

// The report that is asked for may be the only one to come: the adapter has no CQE for an
// unsignaled MMQ request.
TEST(Mmq, M5_ASendBehindAnUnsignaledMmqRequestIsArmed) {
  FmrScript s;
  s.qp.post({silent(1), s.invalidation(2).unsignaled(), signaled(3, 2)});
  s.doorbells();
  s.qp.acknowledge(100);
  EXPECT_EQ(s.cq.take(), "");
  EXPECT_EQ(s.doorbells(), "arm 102");
}

std::vector<Send> alternating_requests(FmrScript& s) {
  return {s.invalidation(1), signaled(2), signaled(3),      s.invalidation(4),
          s.invalidation(5), signaled(6), s.invalidation(7)};
}

TEST(Mmq, M6_CompletionsOfBothQueuesComeInPostingOrder) {
  for (const bool mmq_first : {false, true}) {
    FmrScript s;
    s.qp.post(alternating_requests(s));
    if (mmq_first) s.qp.finish_mmq(4);
    s.qp.acknowledge(102);
    if (!mmq_first) s.qp.finish_mmq(4);
    EXPECT_EQ(s.cq.take(), "1 ok, 2 ok, 3 ok, 4 ok, 5 ok, 6 ok, 7 ok");
  }
}

TEST(Mmq, M6_FlushesOfBothQueuesComeInPostingOrder) {
  FmrScript s;
  s.qp.post(alternating_requests(s));
  s.qp.move_to(IBV_QPS_ERR);
  EXPECT_EQ(s.cq.take(3), "1 flushed, 2 flushed, 3 flushed");
  EXPECT_EQ(s.cq.take(), "4 flushed, 5 flushed, 6 flushed, 7 flushed");
}

TEST(Mmq, E2_AnErrorOfTheMmqCarriesAnFsn) {
  FmrScript s;
  s.qp.post({s.invalidation(1), s.invalidation(2).unsignaled(), s.invalidation(3), signaled(4)});
  s.qp.fail_mmq(VendorError::kTxAtbCmdTagMismatch, 2);
  EXPECT_EQ(s.cq.take(), "1 ok, 2 local protection error, 3 flushed, 4 flushed");
}

TEST(Mmq, E3_AFailingSendProvesTheMmqRequestsBeforeIt) {
  FmrScript s;
  s.qp.post({s.invalidation(1), s.invalidation(2).unsignaled(), silent(3), s.invalidation(4)});
  s.qp.fail_send(VendorError::kRxRemoteAccessNak, 100);
  EXPECT_EQ(s.cq.take(), "1 ok, 3 remote access error, 4 flushed");
}

TEST(Mmq, E3_AFailingFencedMmqRequestProvesTheSendsBeforeIt) {
  FmrScript s;
  s.qp.post({signaled(1), silent(2), s.invalidation(3).fenced(), signaled(4)});
  s.qp.fail_mmq(VendorError::kTxAtbCmdIndex, 1);
  for (const char* expected : {"1 ok", "3 local protection error", "4 flushed", ""})
    EXPECT_EQ(s.cq.take(1), expected);
}

TEST(Mmq, E3_AFailingUnfencedMmqRequestProvesNothing) {
  FmrScript s;
  s.qp.post({signaled(1), s.invalidation(2), signaled(3)});
  s.qp.fail_mmq(VendorError::kTxAtbCmdIndex, 1);
  EXPECT_EQ(s.cq.take(), "1 flushed, 2 local protection error, 3 flushed");
}

TEST(Mmq, ALegacyQpRefusesLocalInvalidation) {
  Script s(Format::kLegacy);
  EXPECT_EQ(s.qp.try_post(invalidation(1)), EINVAL);
  EXPECT_EQ(s.doorbells(), "");
}

}  // namespace
}  // namespace mana::test
