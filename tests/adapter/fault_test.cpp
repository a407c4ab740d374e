// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Each way in which an RC QP fails, and what it leaves behind.
#include "tests/adapter/checks.h"

namespace mana::test {
namespace {

enum class Named { kSendQueue, kReadQueue };

struct FaultCase {
  const char* name;
  std::function<Work(Pair&)> prepare;
  Named queue;
  uint32_t code;
  uint32_t responder_code;  // 0: the responder lives on
  const char* explanation;
  bool provider_mistake = false;
  bool extended = false;
};

void PrintTo(const FaultCase& test, std::ostream* out) {
  *out << test.name;
}

auto spoiled(Opcode opcode, size_t word, uint32_t flipped) {
  return [=](Pair& p) {
    return Work{.opcode = opcode,
                .sges = {p.a.data(0, 8)},
                .remote = kData,
                .rkey = p.b.key,
                .spoil = [=](Words& words) { words[word] ^= flipped; }};
  };
}

auto spoiled_destination(const std::function<void(Words&)>& spoil) {
  return [=](Pair& p) {
    return Work{.opcode = kRead,
                .sges = {p.a.data(0, 8)},
                .remote = kData,
                .rkey = p.b.key,
                .spoil_destination = spoil};
  };
}

// Each gives eight bytes that `driver` may not use.
using BadSegment = Segment (*)(Pair&, Driver& driver);
Segment unknown_key(Pair&, Driver&) {
  return {kData, 0x7700, 8};
}
Segment foreign_key(Pair& p, Driver& driver) {
  return (&driver == &p.a ? p.b : p.a).data(0, 8);
}
Segment stale_key(Pair& p, Driver& driver) {
  const uint32_t key = driver.register_memory(kData, 8, kAllRights);
  granted(p.bed.adapter.destroy_key(key));
  driver.register_memory(kData, 8, kAllRights);
  return {kData, key, 8};
}
Segment past_the_end(Pair&, Driver& driver) {
  return driver.data(kDataBytes - 7, 8);
}
Segment wrapping(Pair&, Driver& driver) {
  return {~uint64_t{3}, driver.key, 8};
}
Segment read_only(Pair&, Driver& driver) {
  return {kData, driver.register_memory(kData, 8, 0), 8};
}
Segment unmapped(Pair&, Driver& driver) {
  return {0x1000, driver.register_memory(0x1000, 8, kAllRights), 8};
}

auto locally(Opcode opcode, BadSegment bad) {
  return [=](Pair& p) { return Work{opcode, {bad(p, p.a)}, kData, p.b.key}; };
}

auto remotely(Opcode opcode, BadSegment bad) {
  return [=](Pair& p) {
    const Segment target = bad(p, p.b);
    if (opcode == kSend) p.b.post_receive({target});
    return Work{opcode, {p.a.data(0, 8)}, target.address, target.key};
  };
}

auto not_enabled(Opcode opcode) {
  return [=](Pair& p) {
    const uint32_t access = opcode == kRead ? sim::kRemoteWrite : sim::kRemoteRead;
    granted(p.bed.adapter.modify_qp(p.b.ids.recv, {.access = access}));
    return Work{opcode, {p.a.data(0, 8)}, kData, p.b.key};
  };
}

Work too_small_a_receive(Pair& p) {
  p.b.post_receive({p.b.data(0, 7)});
  return {kSend, {p.a.data(0, 8)}};
}

Work malformed_receive(Pair& p) {
  p.b.post_receive({}, [](Words& words) { words[1] |= 1 << 30; });
  return {kSend};
}

Work invalidating_an_mr(Pair& p) {
  p.b.post_receive({});
  return {.opcode = kSendInv, .operand = p.b.key};
}

std::vector<FaultCase> fault_cases() {
  using enum Named;
  // clang-format off
  return {
    {"WqeTooLarge", spoiled(kSend, 1, 0x40), kSendQueue, 0x210, 0, "1088 bytes", true},
    {"WqeWithoutSges", spoiled(kSend, 0, 3), kSendQueue, 0x210, 0, "2 are spare", true},
    {"WrongFixedSize", spoiled(kSend, 1, 0x0c), kSendQueue, 0x210, 0, "192 bytes", true, true},
    {"WrongPsn", spoiled(kSend, 2, 0x100), kSendQueue, 0x211, 0, "PSN 0x103 instead of 0x102", true},
    {"WrongSsn", spoiled(kSend, 3, 4), kSendQueue, 0x211, 0, "SSN", true},
    {"WrongRsn", spoiled(kRead, 8, 4), kSendQueue, 0x211, 0, "RSN", true, true},
    {"WrongCheckSn", spoiled(kWrite, 1, 1 << 30), kSendQueue, 0x211, 0, "check_sn", true},
    {"WrongGeneration", spoiled(kSend, 0, 1 << 5), kSendQueue, 0x211, 0, "generation1", true},
    {"DirectData", spoiled(kSend, 1, 1u << 31), kSendQueue, 0x211, 0, "sgl_direct", true},
    {"UnknownOpcode", spoiled(kSend, 2, 0x09), kSendQueue, 0x215, 0, "type 11", true},
    {"WrongLength", spoiled(kWrite, 7, 1), kSendQueue, 0x216, 0, "9 bytes has SGEs of 8", true},
    {"WrongMtu", spoiled(kSend, 1, 0xc00 << 16), kSendQueue, 0x217, 0, "MTU", true},
    {"SourceUnknown", locally(kWrite, unknown_key), kSendQueue, 0x208, 0, "lkey 0x7700, which is not registered"},
    {"SourceOfAnotherPd", locally(kWrite, foreign_key), kSendQueue, 0x208, 0, "another PD"},
    {"SourceStale", locally(kWrite, stale_key), kSendQueue, 0x208, 0, "stale"},
    {"SourceRange", locally(kWrite, past_the_end), kSendQueue, 0x207, 0, "covers only 1048576 bytes"},
    {"SourceWraps", locally(kWrite, wrapping), kSendQueue, 0x207, 0, "covers only"},
    {"SourceUnmapped", locally(kWrite, unmapped), kSendQueue, 0x207, 0, "0x1000 was unmapped"},
    {"DestinationUnknown", locally(kRead, unknown_key), kReadQueue, 0x143, 0, "not registered"},
    {"DestinationRange", locally(kRead, past_the_end), kReadQueue, 0x1c3, 0, "covers only"},
    {"DestinationReadOnly", locally(kRead, read_only), kReadQueue, 0x183, 0, "lacks LOCAL_WRITE"},
    {"DestinationUnmapped", locally(kRead, unmapped), kReadQueue, 0x1c3, 0, "unmapped"},
    {"DestinationMissing", spoiled_destination([](Words& w) { w.clear(); }), kReadQueue, 0x111, 0, "before its destination", true},
    {"DestinationPsn", spoiled_destination([](Words& w) { ++w[2]; }), kReadQueue, 0x109, 0, "PSN", true},
    {"DestinationMsn", spoiled_destination([](Words& w) { w[3] = 0; }), kReadQueue, 0x109, 0, "MSN", true, true},
    {"DestinationTotal", spoiled_destination([](Words& w) { ++w[7]; }), kReadQueue, 0x10f, 0, "9 bytes for a READ of 8", true},
    {"ReceiveUnknown", remotely(kSend, unknown_key), kReadQueue, 0x163, 0x143, "not registered"},
    {"ReceiveRange", remotely(kSend, past_the_end), kReadQueue, 0x163, 0x1c3, "covers only"},
    {"ReceiveReadOnly", remotely(kSend, read_only), kReadQueue, 0x163, 0x183, "lacks LOCAL_WRITE"},
    {"ReceiveUnmapped", remotely(kSend, unmapped), kReadQueue, 0x163, 0x1c3, "unmapped"},
    {"ReceiveMalformed", malformed_receive, kReadQueue, 0x163, 0x109, "check_sn", true},
    {"ReceiveTooSmall", too_small_a_receive, kReadQueue, 0x161, 0x102, "receive of 7 bytes"},
    {"WriteRkeyUnknown", remotely(kWrite, unknown_key), kReadQueue, 0x162, 0x043, "rkey 0x7700"},
    {"WriteRights", remotely(kWrite, read_only), kReadQueue, 0x162, 0x083, "lacks REMOTE_WRITE"},
    {"WriteRange", remotely(kWrite, past_the_end), kReadQueue, 0x162, 0x0c3, "covers only"},
    {"WriteUnmapped", remotely(kWrite, unmapped), kReadQueue, 0x162, 0x0c3, "unmapped"},
    {"ReadOfAnotherPd", remotely(kRead, foreign_key), kReadQueue, 0x162, 0x043, "another PD"},
    {"ReadRights", remotely(kRead, read_only), kReadQueue, 0x162, 0x083, "lacks REMOTE_READ"},
    {"ReadRange", remotely(kRead, wrapping), kReadQueue, 0x162, 0x0c3, "covers only"},
    {"ReadUnmapped", remotely(kRead, unmapped), kReadQueue, 0x162, 0x0c3, "unmapped"},
    {"WriteNotEnabled", not_enabled(kWrite), kReadQueue, 0x161, 0x003, "lack REMOTE_WRITE"},
    {"ReadNotEnabled", not_enabled(kRead), kReadQueue, 0x161, 0x003, "lack REMOTE_READ"},
    {"InvalidatingAnMr", invalidating_an_mr, kReadQueue, 0x161, 0x003, "not an FMR"},
  };
  // clang-format on
}

class Faults : public testing::TestWithParam<FaultCase> {};
INSTANTIATE_TEST_SUITE_P(Table, Faults, testing::ValuesIn(fault_cases()),
                         testing::PrintToStringParamName());

TEST_P(Faults, FailAtTheirOwnPsnAfterEarlierWorkHasFinished) {
  const FaultCase& test = GetParam();
  Pair p({.extended = test.extended});
  p.bed.wire.inner.set_faults({.delay = 1us});
  p.a.memory->put(kData, pattern(8, 1));
  p.b.memory->put(kData + 0x4000, pattern(2000, 2));
  p.a.post({kRead, {p.a.data(0x4000, 2000)}, kData + 0x4000, p.b.key});
  p.bed.run_for(1us);
  p.a.post(test.prepare(p));
  p.bed.run_out();

  const Completions errors = p.a.poll();
  ASSERT_EQ(errors.size(), 1);
  EXPECT_EQ(errors[0].type, 34);
  EXPECT_EQ(errors[0].queue, test.queue == Named::kSendQueue ? p.a.ids.send : p.a.ids.read);
  EXPECT_EQ(errors[0].is_sq, test.queue == Named::kSendQueue);
  EXPECT_EQ(errors[0].code, test.code);
  EXPECT_EQ(errors[0].serial, 0x102);
  EXPECT_EQ(errors[0].detail >> 24, test.responder_code ? test.code - 0x100 : 0);
  EXPECT_EQ(p.a.bytes(0x4000, 2000), pattern(2000, 2));
  EXPECT_EQ(p.a.status().state, sim::QpState::kError);

  EXPECT_EQ(first_error(p.b).code, test.responder_code);
  EXPECT_EQ(p.bed.fatal_qps.size(), test.responder_code ? 1 : 0);
  EXPECT_EQ(p.b.bytes(0, 8), Bytes(8));
  EXPECT_TRUE(mentions(p.bed.explanations, test.explanation));
  EXPECT_EQ(p.bed.violations.size(), test.provider_mistake ? 1 : 0);
}

TEST(Failure, ANakWaitsForTheResponsesToEarlierReads) {
  Pair p;
  p.a.post({kRead, {p.a.data(0, kDataBytes)}, kData, p.b.key});
  p.a.post({kRead, {p.a.data(0, 8)}, kData, 0x7700});
  p.bed.run_out();
  EXPECT_EQ(p.a.poll(), (Completions{{34, p.a.ids.read, false, 0x162, 0x6200'0001, 0x100 + 1024}}));
}

TEST(Failure, ReceivesBeforeAnUnmappedOneStillComplete) {
  Pair p;
  for (const Segment& sge : {p.b.data(0, 8), unmapped(p, p.b), p.b.data(8, 8)}) {
    p.b.post_receive({sge});
    p.a.post({kSend, {p.a.data(0, 8)}});
  }
  p.bed.settle();
  EXPECT_EQ(p.b.poll(), (Completions{{3, p.b.ids.recv, false, 0, 8, 0x100},
                                     {34, p.b.ids.recv, false, 0x1c3, 0, 0x101}}));
  EXPECT_EQ(first_error(p.a).serial, 0x101);
}

TEST(Failure, AnUnmappedRingOrCqFailsTheQpWithAnExplanation) {
  for (const uint64_t ring : {Driver::kSendRing, Driver::kCqRing}) {
    Pair p;
    p.a.post({kWrite});
    p.a.arm_last();
    p.a.memory->unmap(ring);
    p.bed.run_out();
    EXPECT_TRUE(mentions(p.a.status().failure, "was unmapped"));
  }
}

TEST(Flush, EachSideWithWorkLeftGetsOneNoticeAndNothingFollows) {
  Pair p;
  p.a.post_receive({});
  p.a.post({kWrite});
  p.bed.settle();
  p.a.post({kWrite});
  p.a.move_to(sim::QpState::kError);
  EXPECT_EQ(p.a.poll(), (Completions{{34, p.a.ids.read, false, 0x1c7, 1, 0x101},
                                     {34, p.a.ids.recv, false, 0x1c7}}));
  p.a.move_to(sim::QpState::kError);
  p.a.post({kWrite});
  p.a.arm(0x100);
  p.b.post({kSend});
  p.bed.run_out();
  EXPECT_EQ(p.a.poll(), Completions{});
  EXPECT_TRUE(p.bed.violations.empty());
}

TEST(Flush, AnIdleSideGetsNoNoticeAndNoticesAreOptional) {
  for (const bool notices : {false, true}) {
    Pair p({}, {.behaviour = {.flush_cqes = notices}});
    p.a.post_receive({});
    p.a.move_to(sim::QpState::kError);
    EXPECT_EQ(p.a.poll().size(), notices ? 1 : 0);
  }
}

TEST(Flush, AFaultOnOneSideGivesTheOtherItsNotice) {
  Pair p;
  p.a.post_receive({});
  p.a.post({kSend, {unknown_key(p, p.a)}});
  p.bed.settle();
  EXPECT_EQ(p.a.poll(), (Completions{{34, p.a.ids.send, true, 0x208, 0, 0x100},
                                     {34, p.a.ids.recv, false, 0x1c7}}));
}

TEST(Flush, WithoutErrorCqesTheFatalEventIsTheOnlySign) {
  Pair p({}, {.features = {.error_cqes = false}});
  p.a.post_receive({});
  p.a.post({kSend, {unknown_key(p, p.a)}});
  p.bed.settle();
  EXPECT_EQ(p.a.poll(), Completions{});
  EXPECT_EQ(p.bed.fatal_qps, std::vector{p.a.ids.recv});
}

TEST(Injection, AFatalQpNamesTheResponderSq) {
  Pair p;
  granted(p.bed.adapter.inject_fatal(p.a.ids.recv));
  EXPECT_EQ(p.a.poll(), (Completions{{34, p.a.ids.responder, true, 0x108}}));
  EXPECT_EQ(p.bed.fatal_qps, std::vector{p.a.ids.recv});
  EXPECT_FALSE(p.bed.adapter.inject_fatal(p.a.ids.recv));
  EXPECT_FALSE(p.bed.adapter.inject_fatal(0x777));
}

TEST(Injection, ARemovedDeviceTouchesNothing) {
  Pair p;
  p.a.post({kWrite, {p.a.data(0, 8)}, kData, p.b.key});
  p.bed.adapter.remove();
  p.a.arm_cq(63);
  p.bed.run_out();
  EXPECT_EQ(p.a.memory->calls + p.b.memory->calls + p.bed.cq_events.size(), 0);
  EXPECT_TRUE(p.bed.adapter.destroy_qp(p.a.ids.recv));
}

TEST(Reset, RewindsTheQueuesDisarmsAndKeepsTheCq) {
  Pair p;
  p.a.post({kSend, {unknown_key(p, p.a)}});
  p.a.arm(0x100);
  p.bed.settle();
  p.a.move_to(sim::QpState::kReset);
  p.a.connect_to(p.b);
  p.a.post({kWrite});
  EXPECT_TRUE(finishes(p.bed, p.a));
  EXPECT_EQ(p.a.poll(), (Completions{{34, p.a.ids.send, true, 0x208, 0, 0x100}}));
  EXPECT_EQ(p.a.status().failure, "");
}

}  // namespace
}  // namespace mana::test
