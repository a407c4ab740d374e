// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What posting writes and rings, and what a refusal leaves alone.
#include <cerrno>

#include "gdma/doorbell.h"
#include "gdma/wqe.h"
#include "tests/scripted/script.h"

namespace mana::test {
namespace {

MANA_IN_BOTH_FORMATS(Posting);

uint32_t psn_at(const PlayedQp& qp, uint32_t wqe_start) {
  return gdma::send_request::Serial::get(
      qp.rings.send.word(wqe_start + gdma::send_request::kOffset));
}

Sges of_length(uint32_t length) {
  return {{0x1000, length, 1}};
}

TEST_P(Posting, S1_ARequestTakesOnePsnPerPacketAndAtLeastOne) {
  Script s(GetParam());
  s.qp.post({wr::send(1), wr::send(2, of_length(kMtuBytes)), wr::write(3, of_length(kMtuBytes + 1)),
             wr::read(4, packets(3)), wr::send(5)});
  const std::vector<uint32_t> psns{psn_at(s.qp, 0), psn_at(s.qp, 64), psn_at(s.qp, 128),
                                   psn_at(s.qp, 192), psn_at(s.qp, 256)};
  EXPECT_EQ(psns, (std::vector<uint32_t>{100, 101, 102, 104, 107}));
}

TEST_P(Posting, S2_OutstandingRequestsSpanLessThanHalfThePsnCircle) {
  constexpr uint32_t kPacketsEach = (16 << 20) / kMtuBytes;
  constexpr uint32_t kFitting = (1 << 23) / kPacketsEach - 1;
  Script s(GetParam(), {.send_depth = 1024, .send_sges = 1});
  const Posted posted = s.qp.try_post(std::vector(600, silent(1, kPacketsEach)));
  EXPECT_EQ(posted.error, ENOMEM);
  EXPECT_EQ(posted.accepted, kFitting);

  s.qp.acknowledge(kFirstPsn + kPacketsEach - 1);
  EXPECT_EQ(s.cq.take(), "");
  s.qp.post(signaled(2, kPacketsEach));
  s.qp.acknowledge(kFirstPsn + (kFitting + 1) * kPacketsEach - 1);
  EXPECT_EQ(s.cq.take(), "2 ok");
}

TEST_P(Posting, S3_ARequestCanCompleteTheMomentItsDoorbellRings) {
  Script s(GetParam());
  std::string seen;
  s.rig.observe_doorbells([&](const Doorbell& bell) {
    if (bell.offset == gdma::doorbell::kSendQueue) s.qp.acknowledge(kFirstPsn);
    if (bell.offset == gdma::doorbell::kRecvQueue) s.qp.deliver(0);
    if (bell.offset != gdma::doorbell::kPsnArm) seen += s.cq.take() + ";";
  });
  s.qp.post(signaled(1));
  s.qp.post(receive(2));
  s.rig.observe_doorbells(nullptr);
  EXPECT_EQ(seen, "1 ok;2 ok;");
}

TEST_P(Posting, S3_U8_UnsignaledRequestsFillTheQueueAndThenGiveEnomem) {
  Script s(GetParam());
  const Posted posted = s.qp.try_post(std::vector(100, silent(1)));
  EXPECT_EQ(posted.error, ENOMEM);
  EXPECT_EQ(posted.accepted, s.qp.granted().max_send_wr);
}

TEST_P(Posting, S4_RetiringFreesBothRingsOfAReadAndTheSendRingOfTheRest) {
  constexpr uint32_t kDepth = 64;
  Script s(GetParam(), {.send_depth = kDepth, .send_sges = 1});
  uint32_t last_psn = kFirstPsn - 1;
  for (int round = 0; round < 12; ++round) {
    const Send request = round % 3 == 0 ? silent(1) : wr::read(1, packets(1)).unsignaled();
    ASSERT_EQ(s.qp.try_post(std::vector(kDepth, request)).error, 0) << "round " << round;
    s.qp.acknowledge(last_psn += kDepth);
    EXPECT_EQ(s.cq.take(), "");
  }
}

TEST_P(Posting, S4_AReadScattersThroughTheReadRingAndSendsTheDummySge) {
  Script s(GetParam());
  s.qp.post({silent(1), wr::read(2, {{0xaaaa, 3000, 0xbb}}, {0xcccc, 0xdd})});
  const uint32_t sge =
      64 + (GetParam() == Format::kLegacy ? gdma::kLargeOobEnd : gdma::kLongOobEnd);
  const WorkRing& send = s.qp.rings.send;
  const WorkRing& read = s.qp.rings.read;
  EXPECT_EQ((std::vector{send.word(64 + gdma::send_oob::kLength), send.word(sge),
                         send.word(sge + 8), send.word(sge + 12)}),
            (std::vector<uint32_t>{3000, 1, 0, 0}));
  EXPECT_EQ((std::vector{read.word(gdma::read_oob::kFirstPsn), read.word(16), read.word(24),
                         read.word(28)}),
            (std::vector<uint32_t>{101, 0xaaaa, 0xbb, 3000}));
}

std::vector<Send> invalid_requests() {
  Send atomic = wr::send(9, packets(1));
  atomic.wr.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
  Send unknown = atomic;
  unknown.wr.opcode = IBV_WR_TSO;
  const ibv_sge half{0x1000, 1u << 31, 1};
  return {atomic,
          unknown,
          wr::send(9, Sges(3, packets(1)[0])),
          wr::read(9, Sges(3, packets(1)[0])),
          wr::write(9, {half, half}),
          wr::read(9, {half, half}),
          wr::send(9, of_length(8)).inlined(),
          wr::read(9, of_length(8)).inlined()};
}

TEST_P(Posting, S5_V5_U8_AnInvalidRequestLeavesNoTrace) {
  Script s(GetParam(), {.send_sges = 2, .recv_sges = 1});
  const std::vector<uint8_t> before = s.qp.ring_contents();
  for (const Send& request : invalid_requests())
    EXPECT_EQ(s.qp.try_post(request), EINVAL) << "opcode " << request.wr.opcode;
  EXPECT_EQ(s.qp.try_post(wr::recv(9, Sges(2, packets(1)[0]))), EINVAL);
  EXPECT_EQ(s.doorbells(), "");
  EXPECT_TRUE(s.qp.ring_contents() == before);

  s.qp.post(wr::read(1, packets(1)));
  EXPECT_EQ(psn_at(s.qp, 0), kFirstPsn);
  EXPECT_EQ(s.qp.rings.send.word(gdma::send_oob::kSsn), 1u);
  EXPECT_EQ(s.qp.rings.read.word(gdma::read_oob::kFirstPsn), kFirstPsn);
}

TEST_P(Posting, S5_V5_AReadThatFindsTheSendQueueFullLeavesNoScatterWqe) {
  Script s(GetParam());
  s.qp.post(std::vector(s.qp.granted().max_send_wr, silent(1)));
  s.doorbells();
  const std::vector<uint8_t> before = s.qp.ring_contents();
  EXPECT_EQ(s.qp.try_post(wr::read(2, packets(1))), ENOMEM);
  EXPECT_EQ(s.doorbells(), "");
  EXPECT_TRUE(s.qp.ring_contents() == before);
}

TEST_P(Posting, S5_NothingIsWrittenBeforeTheQpIsReady) {
  Script s(GetParam());
  const PlayedQp& qp = s.add_qp(s.cq, s.cq);
  const std::vector<uint8_t> before = qp.ring_contents();
  EXPECT_EQ(qp.try_post(receive(1)), EINVAL);
  for (const Transition& next : {to_init({}), to_rtr(qp.address(), {})}) {
    EXPECT_EQ(qp.try_post(signaled(1)), EINVAL);
    qp.modify(next);
  }
  EXPECT_EQ(qp.try_post(signaled(1)), EINVAL);
  EXPECT_EQ(s.doorbells(), "");
  EXPECT_TRUE(qp.ring_contents() == before);
}

TEST_P(Posting, AListRingsEachRingOnceAndTheReadRingFirst) {
  Script s(GetParam());
  s.qp.post({silent(1), wr::read(2, packets(1)), wr::read(3, packets(1)), signaled(4)});
  EXPECT_EQ(s.doorbells(), read_bell(GetParam(), 64, 2) + ", SQ 256");
}

TEST_P(Posting, TheRequestsAheadOfARefusedOneAreRung) {
  Script s(GetParam());
  const Sges too_many(2, packets(1)[0]);
  EXPECT_EQ(s.qp.try_post({wr::read(1, packets(1)), wr::read(2, too_many), signaled(3)}).accepted,
            1u);
  EXPECT_EQ(s.qp.try_post({receive(1), wr::recv(2, too_many)}).accepted, 1u);
  EXPECT_EQ(s.doorbells(), read_bell(GetParam(), 32, 1) + ", SQ 64, RQ 32+1");
}

TEST_P(Posting, U1_ALongListOfReceivesRingsAfterEvery255) {
  Script s(GetParam(), {.recv_depth = 2048, .recv_sges = 1});
  s.qp.post(std::vector(255, receive(1)));
  EXPECT_EQ(s.doorbells(), "RQ 8160+255");
  s.qp.post(std::vector(256, receive(1)));
  EXPECT_EQ(s.doorbells(), "RQ 16320+255, RQ 16352+1");
  s.qp.post(std::vector(512, receive(1)));
  EXPECT_EQ(s.doorbells(), "RQ 24512+255, RQ 32672+255, RQ 32736+2");
}

TEST_P(Posting, ALongListOfReadsRingsAfterEvery255OnlyIfTheyAreCounted) {
  Script s(GetParam(), {.send_depth = 600, .send_sges = 1});
  s.qp.post(std::vector(600, wr::read(1, packets(1))));
  EXPECT_EQ(s.doorbells(), GetParam() == Format::kLegacy
                               ? "READ 8160+255, READ 16320+255, READ 19200+90, SQ 38400"
                               : "READ 19200, SQ 38400");
}

TEST(Rollback, BoundsTheUnretiredWqesBeforeTheDoorbellRings) {
  Script s(Format::kLegacy);
  const gdma::RollbackArea& area = *s.qp.rings.rollback;
  uint32_t right_at_doorbell = 0;
  s.rig.observe_doorbells([&](const Doorbell&) { right_at_doorbell = area.right_units; });
  s.qp.post({silent(1), silent(2), silent(3)});
  s.rig.observe_doorbells(nullptr);
  EXPECT_EQ(right_at_doorbell, 4u);
  EXPECT_EQ(area.left_units, 0u);

  s.qp.acknowledge(101);
  s.cq.take();
  EXPECT_EQ(area.left_units, 4u);
}

}  // namespace
}  // namespace mana::test
