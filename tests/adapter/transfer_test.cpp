// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// RC on a perfect wire: data, order, progress reports and cost.
#include <map>

#include "tests/adapter/checks.h"

namespace mana::test {
namespace {

class Transfer : public testing::TestWithParam<bool> {
 protected:
  Pair p{{.extended = GetParam()}};
  Driver& a = p.a;
  Driver& b = p.b;
};
INSTANTIATE_TEST_SUITE_P(Formats, Transfer, testing::Bool(),
                         [](const auto& test) { return test.param ? "Extended" : "Legacy"; });

TEST_P(Transfer, EveryOperationMovesExactlyItsBytes) {
  for (const uint32_t size : {0, 1, 2, 1023, 1024, 1025, 2048, 300'001}) {
    for (const Opcode opcode : {kSend, kSendImm, kWrite, kWriteImm, kRead}) {
      Driver& from = opcode == kRead ? b : a;
      Driver& to = opcode == kRead ? a : b;
      from.memory->put(kData + 3, pattern(size, size));
      to.memory->put(kData, Bytes(size + 8));
      if (opcode <= kSendImm) b.post_receive({b.data(3, size / 3), b.data(3 + size / 3, size)});
      if (opcode == kWriteImm) b.post_receive({});
      a.post({opcode,
              {a.data(3, size / 2), a.data(3 + size / 2, size - size / 2)},
              kData + 3,
              b.key,
              9});
      ASSERT_TRUE(finishes(p.bed, a));

      Bytes expected = pattern(size, size);
      expected.insert(expected.begin(), 3, 0);
      expected.resize(size + 8);
      ASSERT_EQ(to.bytes(0, size + 8), expected) << opcode << " of " << size;
      const Completions received = b.poll();
      ASSERT_EQ(received.size(), opcode == kWrite || opcode == kRead ? 0 : 1);
      if (received.empty()) continue;
      EXPECT_EQ(received[0].type, opcode == kWriteImm ? 6 : opcode + 1);
      EXPECT_EQ(received[0].detail, size);
      EXPECT_EQ(received[0].operand, opcode == kSend ? 0 : 9);
    }
  }
}

TEST_P(Transfer, EmptySegmentsAndEmptyAccessesNeedNoKey) {
  a.post({kWrite, {{0xdead, 0xbad, 0}}, 0xdead, 0xbad});
  a.post({kRead, {{0xdead, 0xbad, 0}}, 0xdead, 0xbad});
  EXPECT_TRUE(finishes(p.bed, a));
}

TEST_P(Transfer, OnlyAFenceMakesASendCarryWhatAReadFetched) {
  b.memory->put(kData, pattern(64, 1));
  for (const bool fence : {false, true}) {
    a.memory->put(kData, Bytes(64));
    a.post({kRead, {a.data(0, 64)}, kData, b.key});
    a.post({.opcode = kWrite,
            .sges = {a.data(0, 64)},
            .remote = kData + 64,
            .rkey = b.key,
            .fence = fence});
    ASSERT_TRUE(finishes(p.bed, a));
    EXPECT_EQ(b.bytes(64, 64), fence ? pattern(64, 1) : Bytes(64));
  }
}

TEST_P(Transfer, TheLastBytesOfAWriteAndOfACqeLandLastAndAlone) {
  b.post_receive({});
  a.post({kWriteImm, {a.data(0, 3000)}, kData, b.key});
  p.bed.settle();
  std::vector<std::pair<uint64_t, size_t>> tail;
  for (const auto& store : std::span(b.memory->stores).last(3)) {
    tail.emplace_back(store.address, store.size_bytes);
  }
  EXPECT_EQ(tail,
            (decltype(tail){{kData + 2999, 1}, {Driver::kCqRing, 63}, {Driver::kCqRing + 63, 1}}));
}

TEST(Reads, NoMoreThanMaxRdAtomicAreInFlight) {
  Pair p({.attributes = {.max_rd_atomic = 3}});
  p.bed.wire.inner.set_faults({.delay = 1ms});
  for (int i = 0; i < 10; ++i) p.a.post({kRead, {p.a.data(0, 8)}, kData, p.b.key});
  p.bed.settle();
  EXPECT_EQ(p.bed.wire.count(sim::Operation::kReadRequest), 3);
  EXPECT_TRUE(finishes(p.bed, p.a));
}

TEST(Progress, OneArmGivesOneReportAndOnlyWhenItsPsnIsReached) {
  Pair p;
  p.a.arm(0x101);
  p.a.post({kWrite});
  p.bed.settle();
  EXPECT_EQ(p.a.poll(), Completions{});
  for (int i = 0; i < 3; ++i) p.a.post({.opcode = kWrite, .signaled = false});
  p.bed.settle();
  p.a.post({kWrite});
  p.bed.settle();
  EXPECT_EQ(p.a.poll(), Completions{progress(p.a, 0x103, 4)});
  p.a.arm(0x102);
  EXPECT_EQ(p.a.poll(), Completions{progress(p.a, 0x104, 5)});
}

TEST(Progress, APsnThatWasNeverPostedIsNeverReported) {
  Pair p;
  p.a.arm(0xff);
  p.bed.run_out();
  EXPECT_EQ(p.a.poll(), Completions{});
}

TEST(Progress, ReportsCanBeCoalescedPromptOrInsideAMessage) {
  using enum sim::Acknowledge;
  for (const auto& [policy, psn, msn] :
       {std::tuple{kEachBurst, 0x105, 2}, {kEachMessage, 0x102, 1}, {kEachPacket, 0x100, 0}}) {
    Pair p({}, {.behaviour = {.acknowledge = policy}});
    p.a.arm(0x100);
    for (int i = 0; i < 2; ++i) p.a.post({kWrite, {p.a.data(0, 3000)}, kData, p.b.key});
    p.bed.settle();
    EXPECT_EQ(p.a.poll(), Completions{progress(p.a, psn, msn)});
  }
}

TEST(Progress, AReportMayNameTheSendQueue) {
  Pair p({}, {.behaviour = {.progress_names_send_queue = true}});
  p.a.arm(0x100);
  p.a.post({kWrite});
  p.bed.settle();
  Completion report = progress(p.a, 0x100, 1);
  report.queue = p.a.ids.send;
  report.is_sq = true;
  EXPECT_EQ(p.a.poll(), Completions{report});
}

TEST(Progress, ALateReportCoversWhatFinishedMeanwhile) {
  Pair p({}, {.behaviour = {.progress_delay = 1ms}});
  p.a.arm(0x100);
  p.a.post({kWrite});
  p.bed.run_for(999us);
  EXPECT_EQ(p.a.poll(), Completions{});
  p.a.post({kWrite});
  p.bed.run_for(1us);
  EXPECT_EQ(p.a.poll(), Completions{progress(p.a, 0x101, 2)});
}

TEST(Cost, ABurstOfMessagesSharesItsMemoryCalls) {
  Pair p;
  for (int i = 0; i < 60; ++i) {
    p.b.post_receive({p.b.data(4096 * i, 4096)});
    p.a.post({kSend, {p.a.data(4096 * i, 4096)}});
  }
  p.a.arm_last();
  ASSERT_TRUE(finishes(p.bed, p.a));
  EXPECT_EQ(p.a.memory->calls, 3);  // WQEs, payloads, the report
  EXPECT_EQ(p.b.memory->calls, 3);  // WQEs, payloads, the CQEs
}

TEST(Cost, ALargeTransferDoesNotHoldUpAnotherQp) {
  Pair p;
  Driver c(p.bed);
  c.connect_to(c);
  for (int i = 0; i < 8; ++i) p.a.post({kWrite, {p.a.data(0, kDataBytes)}, kData, p.b.key});
  c.post({kWrite});
  p.bed.adapter.run();
  p.bed.adapter.run();
  EXPECT_EQ(c.status().sent_messages, 1);
  EXPECT_EQ(p.a.status().sent_messages, 0);
}

TEST(Cost, AnIdleAdapterHasNoDeadline) {
  Pair p;
  p.a.post({kRead, {p.a.data(0, 5000)}, kData, p.b.key});
  p.bed.settle();
  EXPECT_FALSE(p.bed.adapter.next_deadline());
}

TEST(Sight, CountersAndStatusFollowTheTraffic) {
  Pair p;
  p.b.post_receive({p.b.data(0, 100)});
  p.a.post({kSend, {p.a.data(0, 100)}});
  p.a.post({kWrite, {p.a.data(0, 2000)}, kData, p.b.key});
  p.bed.settle();
  p.a.post({kRead, {p.a.data(0, 30)}, kData, p.b.key});
  p.bed.settle();
  std::map<std::string_view, uint64_t> counted;
  for (const auto& [name, value] : sim::named_counters()) {
    if (const uint64_t count = p.bed.adapter.counters(1).*value) counted[name] = count;
  }
  EXPECT_EQ(counted, (decltype(counted){{"tx_packets", 6},
                                        {"rx_packets", 6},
                                        {"tx_bytes", 2130},
                                        {"rx_bytes", 2130},
                                        {"rx_send_requests", 1},
                                        {"rx_write_requests", 1},
                                        {"rx_read_requests", 1}}));
  EXPECT_EQ(p.a.status().sent_bytes, 2130);
  EXPECT_EQ(p.a.status().next_psn, 0x104);
  EXPECT_EQ(p.b.status().received_messages, 3);
  EXPECT_EQ(p.b.status().expected_psn, 0x104);
}

TEST(Sight, TheTraceDecodesDoorbellsWqesAndCqes) {
  Pair p;
  p.bed.adapter.set_tracing(true);
  p.b.post_receive({p.b.data(0, 100)});
  p.a.post({.opcode = kSendImm, .sges = {p.a.data(16, 8)}, .operand = 0xabc});
  p.a.arm_last();
  p.bed.settle();
  EXPECT_EQ(p.bed.trace_lines,
            (std::vector<std::string>{
                "doorbell rq=0x20c head=0x20 count=1", "doorbell sq=0x104 head=0x40",
                "doorbell rq=0x209 arm psn=0x100",
                ("wqe qp=0x208 sq=0x104 at=0x0 SEND_IMM psn=0x100 ssn=1 imm=0xabc signaled "
                 "[0x7f0000000010 +8 key=0x1100]"),
                "wqe qp=0x20c rq=0x20c at=0x0 RECV [0x7f0000000000 +100 key=0x1200]",
                "cqe cq=0x32 index=0x40 rq=0x20c RECV_IMM length=8 wqe=0x0 imm=0xabc",
                "cqe cq=0x31 index=0x40 rq=0x209 PSN_PROGRESS psn=0x100 msn=1"}));
}

}  // namespace
}  // namespace mana::test
