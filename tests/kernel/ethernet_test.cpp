// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The control path of DPDK's queues.
#include "tests/kernel/fixtures.h"

namespace mana::test {
namespace {

struct EthernetDevice : Opened {
  explicit EthernetDevice(const sim::KernelOptions& options) : Opened(options, "uverbs1") {}

  uint32_t new_cq() { return verbs.create_cq(64, -1, {kRing}).handle(); }
  uint32_t new_wq() { return verbs.create_wq(pd, new_cq()).handle(); }

  Outcome create_raw_qp(uint32_t in_pd, uint32_t cq, uint32_t port = 1) {
    return verbs.create_qp(IBV_QPT_RAW_PACKET, in_pd, cq,
                           {to_bytes(uapi::RawQpCommand{kRing, kRingBytes, port}), 16});
  }

  const uint32_t pd = verbs.alloc_pd().handle();
};

TEST(RawQp, ClaimsItsPortForOnePd) {
  for (const auto& [profile, error] : {std::pair{kLegacy, ENODEV}, {kExtended, EBUSY}}) {
    EthernetDevice device({.profile = profile});
    const uint32_t other_pd = device->alloc_pd().handle();
    const uint32_t first = device.create_raw_qp(device.pd, device.new_cq()).handle();
    EXPECT_EQ(device.create_raw_qp(other_pd, device.new_cq()).error, error);
    ASSERT_EQ(device->destroy(UVERBS_OBJECT_QP, first).error, 0);
    EXPECT_EQ(device.create_raw_qp(other_pd, device.new_cq()).error, 0);
  }
}

TEST(RawQp, NeedsThePrivilegeAPortAndACqOfItsOwn) {
  EthernetDevice device({});
  const uint32_t cq = device.new_cq();
  EXPECT_EQ(device.create_raw_qp(device.pd, cq, 2).error, EINVAL);
  const uint32_t qp = device.create_raw_qp(device.pd, cq).handle();
  EXPECT_EQ(device.create_raw_qp(device.pd, cq).error, EINVAL);
  EXPECT_EQ(device->modify_qp({.qp_handle = qp, .attr_mask = IBV_QP_STATE}).error, EOPNOTSUPP);
  EthernetDevice unprivileged({.unprivileged = true});
  EXPECT_EQ(unprivileged.create_raw_qp(unprivileged.pd, unprivileged.new_cq()).error, EPERM);
}

TEST(RssQp, GivesEachWqItsIdsAndHoldsTheTable) {
  EthernetDevice device({});
  const uint32_t wq = device.new_wq();
  EXPECT_EQ(device->create_rss_qp(device.pd, device->create_table(1, {wq, wq}).handle()).error,
            EINVAL);
  const uint32_t table = device->create_table(1, {wq, device.new_wq()}).handle();
  EXPECT_EQ(device->create_rss_qp(device.pd, table, {.rx_hash_function = 2, .port = 1}).error,
            EINVAL);

  const auto ids = from_bytes<uapi::RssQpResponse>(device->create_rss_qp(device.pd, table).driver);
  EXPECT_EQ(ids.num_entries, 2u);
  EXPECT_NE(ids.entries[0].wqid, ids.entries[1].wqid);
  EXPECT_NE(ids.entries[0].cqid, ids.entries[1].cqid);
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_RWQ_IND_TBL, table).error, EBUSY);
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_WQ, wq).error, EBUSY);
  EXPECT_EQ(device->create_table(14, {wq}).error, EINVAL);
}

TEST(RssQp, NewKernelsWantARawQpFirst) {
  EthernetDevice device({.profile = kExtended});
  const uint32_t table = device->create_table(0, {device.new_wq()}).handle();
  EXPECT_EQ(device->create_rss_qp(device.pd, table).error, EINVAL);
  ASSERT_EQ(device.create_raw_qp(device.pd, device.new_cq()).error, 0);
  EXPECT_EQ(device->create_rss_qp(device.pd, table).error, 0);
}

}  // namespace
}  // namespace mana::test
