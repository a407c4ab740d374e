// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Doorbells, good and bad, and completion events.
#include "tests/adapter/checks.h"

namespace mana::test {
namespace {

void deliver_to_a(Pair& p, int messages = 1) {
  for (int i = 0; i < messages; ++i) {
    p.a.post_receive({});
    p.b.post({kSend});
    p.bed.settle();
  }
}

TEST(Doorbell, ABadOneIsReportedAndChangesNothing) {
  Pair p;
  p.a.post({kWrite});
  p.bed.settle();
  const sim::QueueIds& ids = p.a.ids;
  const std::tuple<uint32_t, uint32_t, uint32_t, const char*> bad[] = {
      {0x000, ids.send, 80, "not a multiple of 32"},
      {0x000, ids.send, 32, "moves backwards"},
      {0x000, ids.send, 64 + 4096 + 32, "overruns"},
      {0x000, p.b.ids.send, 64, "another context"},
      {0x000, ids.responder, 64, "no such queue"},
      {0x000, ids.send + 2, 64, "no such queue"},
      {0x400, p.b.ids.recv, 32, "another context"},
      {0x400, 0x9000, 32, "no such queue"},
      {0x408, ids.recv, 0x100, "not the requester RQ"},
      {0x408, ids.read, 0x100'0100, "24 bits"},
      {0x800, p.b.cq, 64, "another context"},
      {0x800, p.a.cq, 512, "eight laps"},
      {0x010, ids.send, 64, "no doorbell there"}};
  for (const auto& [offset, id, value, complaint] : bad) {
    p.a.ring(offset, id, value);
    ASSERT_EQ(p.bed.violations.size(), 1) << complaint;
    EXPECT_TRUE(mentions(p.bed.violations[0], complaint));
    p.bed.violations.clear();
  }
  p.a.post({kWrite});
  EXPECT_TRUE(finishes(p.bed, p.a));
  EXPECT_EQ(p.a.poll(), Completions{});
}

TEST(Doorbell, ARingMayBeCompletelyFull) {
  Pair p;
  for (int i = 0; i < 64; ++i) p.a.post({kWrite});
  EXPECT_TRUE(finishes(p.bed, p.a));
}

TEST(Doorbell, ThoseInResetAreIgnoredAndReceivesInInitCount) {
  Testbed bed;
  Driver a(bed);
  a.ring(0x400, a.ids.recv, 4096);
  a.ring(0x000, a.ids.send, 7);
  a.move_to(sim::QpState::kInit);
  a.post_receive({});
  a.connect_to(a);
  a.post({kSend});
  EXPECT_TRUE(finishes(bed, a));
}

TEST(CqEvent, OneArmGivesOneEventForTheNextCqe) {
  Pair p;
  deliver_to_a(p);
  p.a.arm_cq(65);
  EXPECT_TRUE(p.bed.cq_events.empty());
  deliver_to_a(p, 2);
  EXPECT_EQ(p.bed.cq_events, std::vector{p.a.cq});
}

TEST(CqEvent, AnIndexUpToALapBehindFiresAtOnceAndLeavesTheCqDisarmed) {
  for (const auto& [index, at_once] : {std::pair{63, true}, {0, true}, {511, false}, {65, false}}) {
    Pair p;
    p.a.arm_cq(index);
    EXPECT_EQ(p.bed.cq_events.size(), at_once ? 1 : 0) << index;
    deliver_to_a(p);
    EXPECT_EQ(p.bed.cq_events.size(), 1) << index;
  }
}

TEST(CqEvent, ADoorbellWithoutTheArmBitDisarms) {
  Pair p;
  p.a.arm_cq(64);
  p.a.ring(0x800, p.a.cq, 63);
  deliver_to_a(p);
  EXPECT_TRUE(p.bed.cq_events.empty());
}

TEST(CqEvent, StrictArmingIgnoresARepeatAndAnIndexAhead) {
  Pair p({}, {.behaviour = {.strict_cq_arming = true}});
  p.a.arm_cq(63);
  p.a.arm_cq(63);
  p.a.arm_cq(65);
  deliver_to_a(p);
  EXPECT_EQ(p.bed.cq_events.size(), 1);
}

TEST(CqEvent, APastIndexMayNeedACqeSinceTheLastEvent) {
  Pair p({}, {.behaviour = {.fires_without_new_cqe = false}});
  p.a.arm_cq(63);
  EXPECT_EQ(p.bed.cq_events.size(), 0);
  deliver_to_a(p, 2);
  EXPECT_EQ(p.bed.cq_events.size(), 1);
  for (const uint32_t index : {65, 64}) p.a.arm_cq(index);
  EXPECT_EQ(p.bed.cq_events.size(), 2);
}

TEST(CqEvent, ANewCqMayBeArmed) {
  for (const bool armed : {false, true}) {
    Pair p({}, {.behaviour = {.cqs_start_armed = armed}});
    deliver_to_a(p, 2);
    EXPECT_EQ(p.bed.cq_events.size(), armed ? 1 : 0);
  }
}

TEST(Cq, OwnerBitsCountLapsModuloEight) {
  Pair p;
  for (int lap = 0; lap < 10; ++lap) {
    deliver_to_a(p, 64);
    ASSERT_EQ(p.a.poll().size(), 64);
  }
}

TEST(Cq, AnOverflowIsReportedWhenAnUnansweredReportIsLongOverwritten) {
  for (const bool answered : {false, true}) {
    Pair p;
    p.a.post({kWrite});
    p.a.arm_last();
    p.bed.settle();
    if (answered) p.bed.late_doorbells = [&] { p.a.arm(0x101); };
    deliver_to_a(p, 127);
    EXPECT_TRUE(p.bed.violations.empty());
    deliver_to_a(p);
    EXPECT_EQ(p.bed.violations.size(), answered ? 0 : 1);
  }
}

}  // namespace
}  // namespace mana::test
