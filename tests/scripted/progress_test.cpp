// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Completions from progress reports and receive CQEs, and arming for the next report.
#include <endian.h>

#include <cerrno>

#include "tests/scripted/script.h"

namespace mana::test {
namespace {

MANA_IN_BOTH_FORMATS(Progress);

constexpr uint32_t kRnrNakSyndrome = 0x21;
constexpr uint32_t kSequenceNakSyndrome = 0x60;

TEST_P(Progress, S6_AReportCompletesTheRequestsThatEndAtOrBeforeIt) {
  Script s(GetParam());
  s.qp.post({signaled(1), silent(2), signaled(3, 3), signaled(4)});
  s.qp.acknowledge(103);
  EXPECT_EQ(s.cq.take(), "1 ok");
  s.qp.acknowledge(104);
  EXPECT_EQ(s.cq.take(), "3 ok");
  s.qp.acknowledge(105);
  EXPECT_EQ(s.cq.take(), "4 ok");
}

TEST_P(Progress, S2_PsnsCompareAcrossTheirWrap) {
  Script s(GetParam(), kOneSge, 0xff'fffe);
  s.qp.post({signaled(1), signaled(2, 3), signaled(3)});
  s.qp.acknowledge(0xff'ffff);
  EXPECT_EQ(s.cq.take(), "1 ok");
  s.qp.acknowledge(1);
  EXPECT_EQ(s.cq.take(), "2 ok");
}

TEST_P(Progress, S7_U3_AReportThatIsNoAckRetiresNothingAndRearms) {
  Script s(GetParam());
  s.qp.post(signaled(1));
  s.doorbells();
  for (const uint32_t syndrome : {kRnrNakSyndrome, kSequenceNakSyndrome}) {
    s.cq.ring.push(cqe::psn_progress(s.qp.rings.read.name, 100, syndrome));
    EXPECT_EQ(s.cq.take(), "");
    EXPECT_EQ(s.doorbells(), "arm 100");
  }
}

TEST_P(Progress, S7_U3_V30_AReportOfAPsnNeverPostedRetiresNothingAndRearms) {
  Script s(GetParam());
  s.qp.post(signaled(1));
  s.doorbells();
  for (const uint32_t psn : {101u, 5000u, 100u + (1 << 23) - 1, 100u + (1 << 23), 50u}) {
    s.qp.acknowledge(psn);
    EXPECT_EQ(s.cq.take(), "") << psn;
    EXPECT_EQ(s.doorbells(), "arm 100") << psn;
  }
  s.qp.acknowledge(100);
  EXPECT_EQ(s.cq.take(), "1 ok");
}

TEST_P(Progress, S8_UnsignaledRequestsRetireAndRearmWhenTheArrayIsFull) {
  Script s(GetParam(), {.send_depth = 4, .send_sges = 1});
  s.qp.post({signaled(1), silent(2), silent(3), silent(4)});
  s.doorbells();
  s.qp.acknowledge(103);
  EXPECT_EQ(s.cq.take(1), "1 ok");
  EXPECT_EQ(s.doorbells(), "arm 104");
  EXPECT_EQ(s.qp.try_post(std::vector(4, silent(5))).error, 0);
}

TEST_P(Progress, A1_ReachingRtsArmsTheFirstPsnOnlyIfTheKernelAgreed) {
  Script s(GetParam());
  const PlayedQp& qp = s.add_qp(s.cq, s.cq);
  qp.modify(to_init({}));
  qp.modify(to_rtr(qp.address(), {}));
  s.rig.kernel().fail_command(1, EPROTO);
  EXPECT_EQ(qp.try_modify(to_rts({.psn = 7})), EPROTO);
  EXPECT_EQ(s.doorbells(), "");
  qp.modify(to_rts({.psn = 0xab00'0007}));
  EXPECT_EQ(s.doorbells(), "arm 7");
}

TEST_P(Progress, A2_EachReportArmsTheNextSignaledRequestOrTheNextPsn) {
  Script s(GetParam());
  s.qp.post({signaled(1), silent(2), signaled(3, 2)});
  EXPECT_EQ(s.doorbells(), "SQ 192");
  s.qp.acknowledge(100);
  EXPECT_EQ(s.cq.take(), "1 ok");
  EXPECT_EQ(s.doorbells(), "arm 103");
  s.qp.acknowledge(103);
  EXPECT_EQ(s.cq.take(), "3 ok");
  EXPECT_EQ(s.doorbells(), "arm 104");
}

TEST_P(Progress, A3_TheArmedPsnWrapsToZero) {
  Script s(GetParam(), kOneSge, 0xff'ffff);
  s.qp.post(signaled(1));
  s.doorbells();
  s.qp.acknowledge(0xff'ffff);
  EXPECT_EQ(s.cq.take(), "1 ok");
  EXPECT_EQ(s.doorbells(), "arm 0");
}

TEST_P(Progress, A4_U2_AReportThatTakesSeveralPollsRearmsOnce) {
  Script s(GetParam());
  s.qp.post({signaled(1), signaled(2), signaled(3), signaled(4), signaled(5)});
  s.doorbells();
  s.qp.acknowledge(102);
  for (const char* expected : {"1 ok", "2 ok", "3 ok", ""}) EXPECT_EQ(s.cq.take(1), expected);
  EXPECT_EQ(s.doorbells(), "arm 103");
}

TEST_P(Progress, TheAdapterStaysArmedWhileAReportIsHandedOutInPieces) {
  Script s(GetParam());
  s.qp.post({signaled(1), signaled(2), signaled(3), signaled(4), signaled(5)});
  s.doorbells();
  s.qp.acknowledge(102);
  EXPECT_EQ(s.cq.take(1), "1 ok");
  EXPECT_EQ(s.doorbells(), "arm 103");
  s.qp.acknowledge(103);
  EXPECT_EQ(s.cq.take(1), "2 ok");
  EXPECT_EQ(s.doorbells(), "arm 104");
  EXPECT_EQ(drain(s.cq, 1), "3 ok, 4 ok");
}

TEST_P(Progress, A5_U2_SurplusReportsKeepTheOldestSignaledRequestArmed) {
  Script s(GetParam());
  s.qp.post({silent(1), signaled(2), signaled(3), signaled(4)});
  s.doorbells();
  for (int i = 0; i < 3; ++i) {
    s.qp.acknowledge(100);
    EXPECT_EQ(s.cq.take(), "");
    EXPECT_EQ(s.doorbells(), "arm 101");
  }
}

TEST_P(Progress, A6_ReportsOfUnsignaledWorkCompleteNothingAndHideNothing) {
  Script s(GetParam());
  s.qp.post({silent(1), silent(2)});
  s.qp.post(receive(3));
  s.doorbells();
  s.qp.acknowledge(100);
  s.qp.deliver(0);
  EXPECT_EQ(s.cq.take(1), "3 ok");
  EXPECT_EQ(s.doorbells(), "arm 101");
}

TEST_P(Progress, AReceiveCqeForAnyButTheOldestWqeIsStale) {
  Script s(GetParam());
  s.qp.post({receive(1), receive(2)});
  s.qp.deliver(32);
  s.qp.deliver(4096);
  EXPECT_EQ(s.cq.take(), "");
  s.qp.deliver(0);
  s.qp.deliver(0);
  EXPECT_EQ(s.cq.take(), "1 ok");
}

TEST_P(Progress, U7_AnImmediateIsSwappedButAnInvalidatedKeyIsNot) {
  Script s(GetParam());
  s.qp.post({receive(1), receive(2)});
  s.cq.ring.push(cqe::received(s.qp.rings.recv.name, 0, 5, gdma::CqeType::kSendImm, 0x11223344));
  s.cq.ring.push(cqe::received(s.qp.rings.recv.name, 32, 6, gdma::CqeType::kSendInv, 0x11223344));
  const std::vector<ibv_wc> wc = s.cq.poll();
  ASSERT_EQ(describe(wc), "1 ok, 2 ok");
  EXPECT_EQ(
      (std::vector{wc[0].wc_flags, wc[0].imm_data, wc[1].wc_flags, wc[1].invalidated_rkey}),
      (std::vector<uint32_t>{IBV_WC_WITH_IMM, htobe32(0x11223344), IBV_WC_WITH_INV, 0x11223344}));
}

TEST_P(Progress, U7_AReadReportsItsLength) {
  Script s(GetParam());
  s.qp.post(wr::read(1, packets(2)));
  s.qp.acknowledge(101);
  EXPECT_EQ(s.cq.poll().at(0).byte_len, 2 * kMtuBytes);
}

TEST(CqArming, ASecondArmIsRungOnlyOnceTheFirstHasFired) {
  Script s(Format::kLegacy);
  const std::string first = std::to_string(s.cq.ring.produced());
  const std::string second = std::to_string(s.cq.ring.produced() + 1);
  s.qp.post(receive(1));
  s.doorbells();
  s.cq.arm();
  s.cq.arm();
  EXPECT_EQ(s.doorbells(), "CQ armed at " + first);
  s.qp.deliver(0);
  s.cq.arm();
  s.cq.arm();
  EXPECT_EQ(s.doorbells(), "CQ armed at " + second);
}

TEST(CqArming, TheCqIsDisarmedEveryFourLapsSoThatNoArmRepeatsTheLast) {
  Script s(Format::kLegacy);
  const uint32_t entries = s.cq.ring.entries();
  s.cq.arm();
  s.doorbells();
  for (uint32_t i = 0; i < 8 * entries; ++i) {
    s.cq.ring.push({});
    s.cq.take();
  }
  EXPECT_EQ(s.doorbells(), "CQ disarmed at " + std::to_string(5 * entries - 1) +
                               ", CQ disarmed at " + std::to_string(entries - 1));
}

}  // namespace
}  // namespace mana::test
