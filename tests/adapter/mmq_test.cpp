// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Fast registration, invalidation, and the fences between the two send queues.
#include "tests/adapter/checks.h"

namespace mana::test {
namespace {

constexpr uint64_t kIova = 0x5000'0f00;
constexpr uint32_t kTableOffset = 0x80000;

// Side `a` has an FMR of four pages, and a table that maps its pages 7, 2 and 5.
class Fmr : public Pair {
 public:
  explicit Fmr(sim::Duration mmq_delay = {}) : Pair({.extended = true}, config(mmq_delay)) {
    uint64_t pages[8];
    granted(bed.adapter.dma_addresses(pages_key, 0, pages));
    table.entries = {pages[7] | 1, pages[2] | 1, pages[5] | 1};
  }

  Work registration() {
    const Bytes bytes = table.bytes();
    a.memory->put(kData + kTableOffset, bytes);
    return {.opcode = kRegMr, .sges = {a.data(kTableOffset, bytes.size())}, .operand = key};
  }
  Work invalidation(bool fence = false) const {
    return {.opcode = kLocalInv, .operand = key, .fence = fence};
  }
  Work write_from_fmr() const { return {kWrite, {{kIova, key, 8}}, kData, b.key}; }
  Work registered(Work next) {
    a.post(registration());
    bed.settle();
    return next;
  }

  uint32_t pages_key = a.register_memory(kData, 0x8000, sim::kLocalWrite);
  uint32_t key = granted(bed.adapter.create_fmr(a.pd, 4)) + 0x42;
  PageTable table{.iova = kIova, .length = 0x1200};

 private:
  static sim::AdapterConfig config(sim::Duration mmq_delay) {
    sim::AdapterConfig result = extended_adapter();
    result.behaviour.mmq_delay = mmq_delay;
    return result;
  }
};

TEST(Mmq, ARegistrationJoinsScatteredPages) {
  Fmr f;
  const Bytes data = pattern(0x1200, 1);
  f.b.memory->put(kData, data);
  f.b.post(f.registered({kWrite, {f.b.data(0, 0x1200)}, kIova, f.key}));
  ASSERT_TRUE(finishes(f.bed, f.b));
  EXPECT_EQ(f.a.bytes(0x7f00, 0x100), Bytes(&data[0], &data[0x100]));
  EXPECT_EQ(f.a.bytes(0x2000, 0x1000), Bytes(&data[0x100], &data[0x1100]));
  EXPECT_EQ(f.a.bytes(0x5000, 0x100), Bytes(data.begin() + 0x1100, data.end()));
}

TEST(Mmq, OnABusThePagesOfARegistrationArePhysical) {
  const auto bus = std::make_shared<SparseMemory>();
  bus->map(0x9000, 0x1000);
  sim::AdapterConfig config = extended_adapter();
  config.bus = bus;
  Pair p({.extended = true}, config);
  const uint32_t key = granted(p.bed.adapter.create_fmr(p.a.pd, 1));
  const Bytes table = PageTable{.entries = {0x9001}, .iova = kIova, .length = 8}.bytes();
  p.a.memory->put(kData, table);
  p.a.post({.opcode = kRegMr, .sges = {p.a.data(0, table.size())}, .operand = key});
  p.bed.settle();
  p.b.memory->put(kData, pattern(8, 1));
  p.b.post({kWrite, {p.b.data(0, 8)}, kIova, key});
  ASSERT_TRUE(finishes(p.bed, p.b));
  EXPECT_EQ(bus->get(0x9f00, 8), pattern(8, 1));
}

TEST(Mmq, OnlySignaledRequestsAreReported) {
  Fmr f;
  Work quiet = f.registration();
  quiet.signaled = false;
  f.a.post(quiet);
  f.a.post(f.invalidation());
  f.bed.settle();
  EXPECT_EQ(f.a.poll(), (Completions{{8, f.a.ids.mmq, true, 0, 0xff, 2}}));
}

TEST(Mmq, ASendWithoutItsFenceOvertakesTheRegistration) {
  for (const sim::Duration delay : {0us, 50us}) {
    for (const bool skip_fence : {false, true}) {
      Fmr f(delay);
      f.a.post(f.registration());
      Work write = f.write_from_fmr();
      write.skip_mmq_fence = skip_fence;
      f.a.post(write);
      f.bed.run_out();
      EXPECT_EQ(first_error(f.a).code, skip_fence ? 0x208 : 0);
      EXPECT_EQ(f.a.status().sent_messages, skip_fence ? 0 : 1);
    }
  }
}

TEST(Mmq, AnInvalidationWithoutItsFenceOvertakesARead) {
  for (const bool fence : {false, true}) {
    Fmr f;
    f.a.post(f.registered({kRead, {{kIova, f.key, 8}}, kData, f.b.key}));
    f.a.post(f.invalidation(fence));
    f.bed.run_out();
    EXPECT_EQ(first_error(f.a).code, fence ? 0 : 0x143);
  }
}

TEST(Mmq, AFencedFailureWaitsForTheOtherQueue) {
  Fmr mmq_fails;
  mmq_fails.bed.wire.inner.set_faults({.delay = 1ms});
  mmq_fails.a.post({kWrite});
  mmq_fails.a.post(mmq_fails.invalidation(true));
  mmq_fails.bed.run_out();
  EXPECT_EQ(first_error(mmq_fails.a).queue, mmq_fails.a.ids.mmq);
  EXPECT_EQ(mmq_fails.a.status().sent_messages, 1);

  Fmr send_fails(1ms);
  send_fails.a.post(send_fails.registration());
  send_fails.a.post({.opcode = kWrite, .spoil = [](Words& words) { words[3] = 99; }});
  send_fails.bed.run_out();
  const Completions seen = send_fails.a.poll();
  ASSERT_EQ(seen.size(), 2);
  EXPECT_EQ(seen[0].type, 8);
  EXPECT_EQ(seen[1].code, 0x211);
}

TEST(Mmq, AFenceOnARequestThatWasNeverRungIsAMistake) {
  Fmr f;
  f.a.post(f.registration());
  f.a.post({.opcode = kWrite, .spoil = [](Words& words) { ++words[9]; }});
  f.bed.run_out();
  EXPECT_EQ(first_error(f.a).code, 0x211);
}

TEST(Mmq, EachBadRequestHasItsCode) {
  const auto with_table = [](const std::function<void(PageTable&)>& change) {
    return [=](Fmr& f) {
      change(f.table);
      return f.registration();
    };
  };
  const auto with_key = [](const std::function<uint32_t(Fmr&)>& choose) {
    return [=](Fmr& f) {
      f.key = choose(f);
      return f.registration();
    };
  };
  const auto foreign_page = [](Fmr& f) {
    granted(f.bed.adapter.dma_addresses(f.b.key, 0, {f.table.entries.data(), 1}));
    f.table.entries[0] |= 1;
    return f.registration();
  };
  const std::pair<std::function<Work(Fmr&)>, uint32_t> cases[] = {
      {with_table([](PageTable& t) { t.entries[1] = kData | 1; }), 0x220},
      {with_table([](PageTable& t) { t.entries[1] += 0x1000; }), 0x220},
      {foreign_page, 0x220},
      {with_key([](Fmr&) { return 0x7700; }), 0x221},
      {[](Fmr& f) { return f.registered({.opcode = kLocalInv, .operand = f.key + 1}); }, 0x222},
      {with_key([](Fmr& f) { return granted(f.bed.adapter.create_fmr(f.b.pd, 4)); }), 0x223},
      {with_table([](PageTable& t) { t.rights = 0xc9; }), 0x224},
      {with_table([](PageTable& t) { t.rights = 0x0f; }), 0x224},
      {with_table([](PageTable& t) { t.length = 0x4000; }), 0x225},
      {with_table([](PageTable& t) { t.entries.resize(505); }), 0x225},
      {with_table([](PageTable& t) { t.entries.resize(9); }), 0x226},
      {with_table([](PageTable& t) { t.entries[1] = 0; }), 0x226},
      {with_key([](Fmr& f) { return f.a.key; }), 0x227},
      {[](Fmr& f) { return f.registered(f.registration()); }, 0x227}};
  for (const auto& [prepare, code] : cases) {
    Fmr f;
    f.a.post(prepare(f));
    f.bed.run_out();
    const Completion error = first_error(f.a);
    EXPECT_EQ(error.code, code) << f.bed.explanations;
    EXPECT_EQ(error.queue, f.a.ids.mmq);
    EXPECT_EQ(error.serial, f.a.mmq_head / 64);
  }
}

TEST(Mmq, ASendWithInvalidateKillsTheKeyBeforeItsReceiveCompletes) {
  Fmr f;
  f.a.post_receive({});
  f.b.post(f.registered({.opcode = kSendInv, .operand = f.key}));
  f.b.post({kWrite, {f.b.data(0, 8)}, kIova, f.key});
  f.bed.settle();
  const Completions seen = f.a.poll();
  ASSERT_EQ(seen.size(), 3);
  EXPECT_EQ(seen[1], (Completion{5, f.a.ids.recv, false, 0, 0, 0x100, f.key}));
  EXPECT_EQ(seen[2].code, 0x043);
  EXPECT_TRUE(mentions(f.bed.explanations, "was invalidated"));
}

TEST(Mmq, PagesOfADeregisteredMrAreOutOfReach) {
  Fmr f;
  const Work write = f.registered(f.write_from_fmr());
  granted(f.bed.adapter.destroy_key(f.pages_key));
  f.a.post(write);
  f.bed.settle();
  EXPECT_EQ(first_error(f.a).code, 0x207);
}

TEST(Mmq, FmrsAndDmaAddressesHaveTheirLimits) {
  Fmr f;
  sim::Adapter& adapter = f.bed.adapter;
  EXPECT_TRUE(adapter.create_fmr(f.a.pd, 504));
  EXPECT_FALSE(adapter.create_fmr(f.a.pd, 505));
  EXPECT_FALSE(adapter.create_fmr(granted(adapter.create_pd({})), 1));
  uint64_t pages[2];
  const uint32_t straddling = f.a.register_memory(kData + 4095, 2, 0);
  EXPECT_TRUE(adapter.dma_addresses(straddling, 0, pages));
  EXPECT_FALSE(adapter.dma_addresses(straddling, 1, pages));
  EXPECT_FALSE(adapter.dma_addresses(straddling, ~uint64_t{0}, pages));
}

}  // namespace
}  // namespace mana::test
