// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// RC when packets or receives are missing.
#include "tests/adapter/checks.h"

namespace mana::test {
namespace {

constexpr sim::Duration kTimeout14 = 4096ns * (1 << 14);

void drop_everything(Testbed& bed) {
  bed.wire.drops = [](const sim::Packet&) { return true; };
}

// Leaves the oldest unfinished WQE at unit 2 and the newest at unit 4, both lost.
void lose_two_writes(Pair& p) {
  p.a.post({kWrite});
  p.bed.settle();
  drop_everything(p.bed);
  p.a.post({kWrite});
  p.a.post({kWrite});
  p.bed.settle();
  p.bed.wire.drops = {};
}

TEST(Retry, EachSinglePacketCanBeLost) {
  for (size_t lost = 1; lost <= 14; ++lost) {
    Pair p({.first_psn = 0xff'fffa});
    p.bed.wire.drops = [&](const sim::Packet&) { return p.bed.wire.sent.size() == lost; };
    p.a.memory->put(kData, pattern(3000, 1));
    p.b.memory->put(kData + 0x8000, pattern(3000, 2));
    p.b.post_receive({p.b.data(0, 3000)});
    p.b.post_receive({});
    p.b.post_receive({});
    p.a.post({kSend, {p.a.data(0, 3000)}});
    p.a.post({kRead, {p.a.data(0x8000, 3000)}, kData + 0x8000, p.b.key});
    p.a.post({kWriteImm, {p.a.data(0, 3000)}, kData + 0x4000, p.b.key});
    ASSERT_TRUE(finishes(p.bed, p.a)) << lost;
    EXPECT_EQ(p.b.poll().size(), 2);
    EXPECT_EQ(p.b.bytes(0, 3000), pattern(3000, 1));
    EXPECT_EQ(p.b.bytes(0x4000, 3000), pattern(3000, 1));
    EXPECT_EQ(p.a.bytes(0x8000, 3000), pattern(3000, 2));
  }
}

TEST(Retry, AGapIsRepairedWithoutWaitingForTheTimer) {
  Pair p;
  p.bed.wire.drops = [&](const sim::Packet&) { return p.bed.wire.sent.size() == 2; };
  p.a.post({kWrite, {p.a.data(0, 5000)}, kData, p.b.key});
  p.bed.settle();
  EXPECT_EQ(p.a.status().sent_messages, 1);
  EXPECT_EQ(p.bed.adapter.counters(1).requester_oos_nak, 1);
}

TEST(Retry, AVeryBadWireLosesNothing) {
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    Pair p({.extended = seed % 2 == 0, .first_psn = 0xff'ff80, .mtu_bytes = 256});
    p.bed.wire.inner = sim::FaultyWire({0.05, 0.1, 0.1, 5us, 50us, seed});
    p.a.memory->put(kData, pattern(90'000, 1));
    p.b.memory->put(kData + 0x40000, pattern(90'000, 2));
    for (uint32_t offset = 0; offset < 90'000; offset += 9000) {
      p.b.post_receive({p.b.data(offset, 9000)});
      p.a.post({kSend, {p.a.data(offset, 9000)}});
      p.a.post({kRead, {p.a.data(0x40000 + offset, 9000)}, kData + 0x40000 + offset, p.b.key});
    }
    ASSERT_TRUE(finishes(p.bed, p.a)) << seed;
    EXPECT_GT(p.a.status().retransmissions, 0);
    EXPECT_EQ(p.b.poll().size(), 10);
    EXPECT_EQ(p.b.bytes(0, 90'000), pattern(90'000, 1));
    EXPECT_EQ(p.a.bytes(0x40000, 90'000), pattern(90'000, 2));
  }
}

TEST(Retry, SilenceFailsAfterRetryCountRetriesOfOneTimeoutEach) {
  Pair p({.attributes = {.retry_count = 2}});
  p.a.post({kWrite});
  p.bed.settle();
  granted(p.bed.adapter.destroy_qp(p.b.ids.recv));
  p.a.post({kWrite});
  p.bed.run_for(3 * kTimeout14 - 1ns);
  EXPECT_EQ(p.a.poll(), Completions{});
  p.bed.run_for(1ns);
  EXPECT_EQ(p.a.poll(), (Completions{{34, p.a.ids.read, false, 0x1c6, 1, 0x101}}));
  EXPECT_EQ(p.bed.wire.count(sim::Operation::kWriteOnly), 1 + 3);
}

TEST(Retry, TimeoutZeroWaitsForEver) {
  Pair p({.attributes = {.timeout = 0}});
  drop_everything(p.bed);
  p.a.post({kWrite});
  p.bed.run_out();
  EXPECT_EQ(p.a.status().state, sim::QpState::kRts);
  EXPECT_EQ(p.bed.wire.sent.size(), 1);
}

TEST(Retry, AnOutageShorterThanTheRetriesLosesNothing) {
  sim::AdapterConfig config;
  config.limits.ports = 2;
  Pair p({.attributes = {.port = 2}}, config);
  granted(p.bed.adapter.set_port_up(2, false));
  p.a.post({kWrite});
  p.bed.run_for(5 * kTimeout14);
  EXPECT_EQ(p.a.status().sent_messages, 0);
  granted(p.bed.adapter.set_port_up(2, true));
  granted(p.bed.adapter.set_port_up(1, false));
  EXPECT_TRUE(finishes(p.bed, p.a));
  EXPECT_EQ(p.bed.adapter.counters(1).tx_packets, 0);
  EXPECT_EQ(p.bed.adapter.counters(2).tx_packets, 2);
}

TEST(Retry, APeerThatHasExitedIsSilentRatherThanFaulty) {
  Pair p;
  p.b.memory->exit();
  p.a.post({kWrite, {p.a.data(0, 8)}, kData, p.b.key});
  p.bed.run_out();
  EXPECT_EQ(first_error(p.a).code, 0x1c6);
  EXPECT_TRUE(p.bed.fatal_qps.empty());
}

TEST(Rollback, TheWalkMayStartAtAnyEarlierWqe) {
  for (const uint32_t left : {0, 2}) {
    Pair p;
    lose_two_writes(p);
    p.a.set_rollback(left, 4);
    EXPECT_TRUE(finishes(p.bed, p.a));
  }
}

TEST(Rollback, AResendFailsWhenItCannotFindItsWqes) {
  const std::function<void(Driver&)> mistakes[] = {
      [](Driver& a) { a.set_rollback(4, 4); },        // retired too early
      [](Driver& a) { a.set_rollback(1, 4); },        // not the start of a WQE
      [](Driver& a) { a.set_rollback(0, 2); },        // the newest is missing
      [](Driver& a) { a.set_rollback(1 << 27, 4); },  // not reduced
      [](Driver& a) { a.memory->put(Driver::kSendRing + 4096, {0}); },
      [](Driver& a) { a.memory->put(Driver::kSendRing + 4 * 32 + 24, {1}); }};
  for (const auto& mistake : mistakes) {
    Pair p;
    lose_two_writes(p);
    mistake(p.a);
    p.bed.run_out();
    EXPECT_EQ(p.a.poll(), (Completions{{34, p.a.ids.send, true, 0x201, 1, 0x101}}));
    EXPECT_EQ(p.bed.violations.size(), 1);
  }
}

TEST(Rnr, TheRequesterWaitsMinRnrTimerAndRetriesRnrRetryTimes) {
  Pair p({.attributes = {.rnr_retry = 2, .min_rnr_timer = 14}});
  p.a.post({kSend});
  p.bed.run_for(2 * 1280us - 1ns);
  EXPECT_EQ(p.a.poll(), Completions{});
  p.bed.run_for(1ns);
  EXPECT_EQ(p.a.poll(), (Completions{{34, p.a.ids.read, false, 0x164, 0x2e00'0000, 0x100}}));
  EXPECT_EQ(p.b.status().state, sim::QpState::kRts);
}

TEST(Rnr, SevenRetriesForEverAndALateReceiveGetsTheMessageOnce) {
  for (const Opcode opcode : {kSend, kWriteImm}) {
    Pair p;
    p.a.post({opcode, {p.a.data(0, 3000)}, kData, p.b.key});
    p.bed.run_for(1s);
    EXPECT_GT(p.bed.adapter.counters(1).requester_rnr_nak, 1000);
    p.b.post_receive({p.b.data(0, 3000)});
    p.b.post_receive({p.b.data(0, 3000)});
    EXPECT_TRUE(finishes(p.bed, p.a));
    EXPECT_EQ(p.b.poll().size(), 1);
  }
}

TEST(Rnr, WaitingDoorbellsAreTakenInFirst) {
  Pair p({.attributes = {.rnr_retry = 0}});
  p.bed.late_doorbells = [&] { p.b.post_receive({}); };
  p.a.post({kSend});
  EXPECT_TRUE(finishes(p.bed, p.a));
}

TEST(Retry, AnAckNeverCarriesThePsnOfARead) {
  Pair p;
  p.a.post({kWrite, {p.a.data(0, 8)}, kData, p.b.key});
  p.a.post({kRead, {p.a.data(0, 8)}, kData, p.b.key});
  ASSERT_TRUE(finishes(p.bed, p.a));
  ASSERT_EQ(p.bed.wire.sent.back().operation, sim::Operation::kAcknowledge);
  EXPECT_EQ(p.bed.wire.sent.back().psn, p.bed.wire.sent.front().psn);
}

}  // namespace
}  // namespace mana::test
