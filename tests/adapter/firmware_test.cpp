// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Commands: what they refuse, and how objects are numbered.
#include "tests/adapter/checks.h"

namespace mana::test {
namespace {

template <class T>
testing::AssertionResult refused(const sim::Reply<T>& reply, std::string_view reason) {
  if (reply) return testing::AssertionFailure() << "granted despite \"" << reason << "\"";
  return mentions(reply.reason(), reason);
}

TEST(Firmware, RefusesQpsThatItCouldNotRun) {
  Testbed bed({.limits = {.max_read_ring_bytes = 4096}});
  Driver a(bed);
  const Driver b(bed);
  using Request = sim::QpRequest;
  const std::pair<std::function<void(Request&)>, const char*> mistakes[] = {
      {[](Request& r) { r.send_ring.size_bytes = 4096; }, "rollback area"},
      {[](Request& r) { r.recv_ring.size_bytes = 3 * 4096; }, "not a power of two"},
      {[](Request& r) { r.recv_ring.size_bytes = 1u << 31; }, "not a power of two"},
      {[](Request& r) { r.recv_ring.address += 64; }, "does not start a page"},
      {[](Request& r) { r.read_ring.size_bytes = 8192; }, "READ ring"},
      {[](Request& r) { r.fixed_wqes = true; }, "this firmware"},
      {[](Request& r) { r.max_send_wr = 2049; }, "max_send_wr"},
      {[](Request& r) { r.max_recv_sge = 16; }, "max_recv_sge"},
      {[](Request& r) { r.pd = 7; }, "no PD"},
      {[&](Request& r) { r.recv_cq = b.cq; }, "no CQ"}};
  for (const auto& [mistake, reason] : mistakes) {
    Request request = a.request;
    mistake(request);
    EXPECT_TRUE(refused(bed.adapter.create_qp(request), reason));
  }
  EXPECT_EQ(bed.adapter.qps().size(), 2);
}

TEST(Firmware, RefusesBadMovesAndChangesNothing) {
  using enum sim::QpState;
  Testbed bed;
  Driver a(bed);
  const auto modify = [&](const sim::QpChange& change) {
    return bed.adapter.modify_qp(a.ids.recv, change);
  };
  EXPECT_TRUE(refused(modify({.state = kRtr}), "from RESET to RTR"));
  EXPECT_TRUE(refused(modify({.state = kInit, .port = 2}), "port"));
  a.move_to(kInit);
  EXPECT_TRUE(refused(modify({.state = kRtr}), "RTR needs"));
  a.connect_to(a);
  EXPECT_TRUE(refused(modify({.state = kSqd}), "to SQD"));
  EXPECT_TRUE(refused(modify({.sq_psn = 5}), "send PSN"));
  EXPECT_TRUE(refused(modify({.mtu_bytes = 256}), "fixed from RTR on"));
  EXPECT_TRUE(refused(modify({.timeout = 32, .access = 0}), "timeout"));
  a.post({kWrite});
  EXPECT_TRUE(finishes(bed, a));
}

TEST(Firmware, KeepsWhatIsInUse) {
  Testbed bed;
  const Driver a(bed);
  sim::Adapter& adapter = bed.adapter;
  EXPECT_FALSE(adapter.destroy_cq(a.cq));
  EXPECT_TRUE(adapter.destroy_qp(a.ids.recv));
  EXPECT_FALSE(adapter.destroy_qp(a.ids.recv));
  EXPECT_FALSE(adapter.destroy_doorbell_page(a.page));
  EXPECT_TRUE(adapter.destroy_cq(a.cq));
  EXPECT_TRUE(adapter.destroy_doorbell_page(a.page));
  EXPECT_FALSE(adapter.destroy_pd(a.pd));
  EXPECT_TRUE(adapter.destroy_key(a.key));
  EXPECT_TRUE(adapter.destroy_pd(a.pd));
  EXPECT_EQ(a.memory.use_count(), 2);  // the driver and its request
}

TEST(Firmware, ReusesIdsAtOnceOrAsLateAsPossible) {
  for (const bool at_once : {false, true}) {
    Testbed bed({.numbering = {.reuse_at_once = at_once}});
    const Driver a(bed);
    granted(bed.adapter.destroy_qp(a.ids.recv));
    EXPECT_EQ(granted(bed.adapter.create_qp(a.request)).recv, at_once ? 0x208 : 0x20c);
  }
}

TEST(Firmware, RunsWithAsManyQpsAsItAdvertisesAndTheLargestCq) {
  Pair p;
  EXPECT_TRUE(p.bed.adapter.create_cq({p.a.page, p.a.memory, 0, 1 << 21}));
  EXPECT_FALSE(p.bed.adapter.create_cq({p.a.page, p.a.memory, 0, 1 << 26}));
  for (int i = 2; i < 16384; ++i) granted(p.bed.adapter.create_qp(p.a.request));
  EXPECT_TRUE(refused(p.bed.adapter.create_qp(p.a.request), "all 16384 QPs"));
  p.a.post({kWrite});
  EXPECT_TRUE(finishes(p.bed, p.a));
}

TEST(Firmware, OnlyAShortPdNumberFitsSixteenBits) {
  Testbed bed;
  EXPECT_LT(granted(bed.adapter.create_pd({.short_number = true})), 0x10000);
  EXPECT_GE(granted(bed.adapter.create_pd({})), 0x10000);
}

TEST(Firmware, EthernetQueuesShareTheIdSpacesAndTakeDoorbells) {
  Testbed bed;
  const uint32_t id = granted(bed.adapter.create_ethernet_queue(sim::QueueKind::kSend));
  Driver a(bed);
  EXPECT_NE(a.ids.send, id);
  a.ring(0x000, id, 32);
  EXPECT_TRUE(bed.violations.empty());
  EXPECT_TRUE(bed.adapter.destroy_ethernet_queue(sim::QueueKind::kSend, id));
  EXPECT_FALSE(bed.adapter.destroy_ethernet_queue(sim::QueueKind::kSend, a.ids.send));
}

TEST(Keys, DeviceMemoryHoldsWhatIsWrittenToIt) {
  Pair p;
  sim::Adapter& adapter = p.bed.adapter;
  const uint32_t id = granted(adapter.create_device_memory(8192, 64));
  EXPECT_FALSE(adapter.create_device_mr({p.b.pd, id, 4096, 4097, kAllRights}));
  const uint32_t key = granted(adapter.create_device_mr({p.b.pd, id, 4096, 4096, kAllRights}));
  p.a.memory->put(kData, pattern(3000, 1));
  p.a.post({kWrite, {p.a.data(0, 3000)}, 1096, key});
  p.a.post({kRead, {p.a.data(0x4000, 3000)}, 1096, key});
  ASSERT_TRUE(finishes(p.bed, p.a));
  EXPECT_EQ(p.a.bytes(0x4000, 3000), pattern(3000, 1));

  EXPECT_FALSE(adapter.destroy_device_memory(id));
  EXPECT_FALSE(adapter.create_device_memory(16 << 20, 0));
  granted(adapter.destroy_key(key));
  EXPECT_TRUE(adapter.destroy_device_memory(id));
  EXPECT_TRUE(adapter.create_device_memory(16 << 20, 0));
}

TEST(Keys, DeviceMemoryComesInNoMorePiecesThanThereAreKeys) {
  Testbed bed({.limits = {.max_mr = 2}});
  const uint32_t first = granted(bed.adapter.create_device_memory(1, 0));
  granted(bed.adapter.create_device_memory(1, 0));
  EXPECT_TRUE(refused(bed.adapter.create_device_memory(1, 0), "in 2 pieces"));
  granted(bed.adapter.destroy_device_memory(first));
  EXPECT_TRUE(bed.adapter.create_device_memory(1, 0));
}

TEST(Keys, AZeroBasedMrIsAddressedByOffset) {
  Pair p;
  const uint32_t key =
      granted(p.bed.adapter.create_mr({p.b.pd, p.b.memory, kData + 100, 64, 0, kAllRights}));
  p.a.memory->put(kData, pattern(8, 1));
  p.a.post({kWrite, {p.a.data(0, 8)}, 5, key});
  ASSERT_TRUE(finishes(p.bed, p.a));
  EXPECT_EQ(p.b.bytes(105, 8), pattern(8, 1));
}

TEST(Keys, ANewWindowGrantsNothing) {
  Pair p;
  p.a.post({kWrite, {p.a.data(0, 8)}, 0, granted(p.bed.adapter.create_window(p.b.pd))});
  p.bed.settle();
  EXPECT_EQ(first_error(p.a).code, 0x162);
  EXPECT_TRUE(mentions(p.bed.explanations, "not bound"));
}

}  // namespace
}  // namespace mana::test
