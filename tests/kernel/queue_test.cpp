// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// CQs, and the QPs of the RDMA device.
#include "tests/kernel/fixtures.h"
#include "uapi/mana_proposed.h"

namespace mana::test {
namespace {

uint32_t cq_id(const Outcome& created) {
  return from_bytes<uapi::CqResponse>(created.driver).cqid;
}

TEST(Cq, ItsKindFollowsTheFlagAndLaterTheDevice) {
  constexpr uint32_t kNoId = 0xffff'ffff;
  const uapi::CqCommand unflagged{kRing};
  EXPECT_NE(cq_id(Opened(kLegacy)->create_cq()), kNoId);
  EXPECT_EQ(cq_id(Opened(kLegacy)->create_cq(64, -1, unflagged)), kNoId);
  EXPECT_EQ(Opened(kLegacy, "uverbs1")->create_cq().error, EINVAL);
  EXPECT_NE(cq_id(Opened(kExtended)->create_cq(64, -1, unflagged)), kNoId);
  EXPECT_EQ(cq_id(Opened(kExtended, "uverbs1")->create_cq()), kNoId);
}

TEST(Cq, IsPinnedAsAskedAndReportedAsEmpty) {
  Opened device(kLegacy);
  EXPECT_EQ(from_bytes<ib_uverbs_create_cq_resp>(device->create_cq(128).core).cqe, 0u);
  EXPECT_EQ(device.computer.kernel.status().contexts.at(0).pinned_bytes, 8192u);
  EXPECT_EQ(device->create_cq(0).error, EINVAL);
  EXPECT_EQ(device->create_cq(100).error, EPROTO);
  EXPECT_EQ(device->create_cq(1 << 26).error, EINVAL);
  EXPECT_EQ(device->create_cq(64, -1, {kRing + 64, uapi::CqCommand::kRnicCq}).error, EINVAL);
}

Outcome create_on(sim::Profile profile, ibv_qp_type type, const Bytes& rings) {
  Opened device(profile);
  const uint32_t pd = device->alloc_pd().handle();
  return device->create_qp(type, pd, device->create_cq().handle(), {rings, 24});
}

TEST(Qp, TypesFollowTheProfile) {
  const Bytes uc = to_bytes(uapi::UcQpCommand{{kRing, kRing, kRing}, {4096, 4096, 4096}});
  const Bytes ud = to_bytes(uapi::proposed::UdQpCommand{{kRing, kRing}, {4096, 4096}});
  const std::array uc_errors{EINVAL, EINVAL, 0, 0, 0};
  const std::array ud_errors{EINVAL, EOPNOTSUPP, EOPNOTSUPP, EOPNOTSUPP, 0};
  for (size_t age = 0; age < sim::kProfiles.size(); ++age) {
    EXPECT_EQ(create_on(sim::kProfiles[age], IBV_QPT_RC, to_bytes(kRcRings)).error, 0);
    EXPECT_EQ(create_on(sim::kProfiles[age], IBV_QPT_UC, uc).error, uc_errors[age]);
    EXPECT_EQ(create_on(sim::kProfiles[age], IBV_QPT_UD, ud).error, ud_errors[age]);
  }
}

TEST(Qp, AnOldKernelAnswersAnExtendedCommandWithALegacyQp) {
  uapi::RcQpCommand rings = kRcRings;
  rings.mmq_buf = kRing;
  rings.mmq_size = kRingBytes;
  rings.comp_mask = rings.kFixedWqe | rings.kCreateMmq;
  const Outcome old = create_on(kLegacy, IBV_QPT_RC, to_bytes(rings));
  EXPECT_EQ(old.error, 0);
  EXPECT_EQ(from_bytes<uapi::RcQpResponse>(old.driver).mmq_id, 0xaaaa'aaaa);

  const Outcome created = create_on(kExtended, IBV_QPT_RC, to_bytes(rings));
  const auto ids = from_bytes<uapi::RcQpResponse>(created.driver);
  EXPECT_EQ(ids.mmq_id, ids.queue_id[0] + 2);
  EXPECT_EQ(from_bytes<ib_uverbs_create_qp_resp>(created.core).qpn, ids.queue_id[3]);
  EXPECT_EQ(create_on(kExtended, IBV_QPT_RC, to_bytes(rings, 40)).error, EINVAL);
}

TEST(ModifyQp, TheCoreChecksTheAddressAndFirmwareTheRest) {
  Opened device(kExtended);
  const uint32_t qp = device->create_rc_qp().handle();
  EXPECT_EQ(device->modify_qp(to_init(qp, 3)).error, EINVAL);
  ASSERT_EQ(device->modify_qp(to_init(qp, 2)).error, 0);
  EXPECT_EQ(device->modify_qp(to_rtr(qp, 1, 0, "127.0.0.1")).error, EINVAL);
  EXPECT_EQ(device->modify_qp(to_rtr(qp, 2, 16, "127.0.0.1")).error, EINVAL);
  EXPECT_EQ(device->modify_qp(to_rtr(qp, 2, 9, "127.0.0.1")).error, ENODATA);
  EXPECT_EQ(device->modify_qp(to_rtr(qp, 2, 0, "::1")).error, EINVAL);
  EXPECT_EQ(device->modify_qp(to_rtr(qp, 2, 0, "192.0.2.9")).error, ETIMEDOUT);
  ASSERT_EQ(device->modify_qp(to_rtr(qp, 2, 0, "127.0.0.1")).error, 0);
  EXPECT_EQ(device->modify_qp(to_init(qp, 2)).error, EPROTO);

  const sim::QpStatus seen = device.computer.adapter.qps().at(0);
  EXPECT_EQ(seen.port, 2u);
  EXPECT_EQ(seen.mtu_bytes, 2048u);
  EXPECT_EQ(seen.expected_psn, 5u);
}

TEST(ModifyQp, TheOldestKernelDropsTheTimeout) {
  for (const auto& [profile, error] : {std::pair{kOldest, 0}, {kLegacy, EPROTO}}) {
    Opened device(profile);
    ib_uverbs_modify_qp request = to_init(device->create_rc_qp().handle(), 1);
    request.attr_mask |= IBV_QP_TIMEOUT;
    request.timeout = 32;
    EXPECT_EQ(device->modify_qp(request).error, error);
  }
}

TEST(Qp, EndsWithTheProcessThatHoldsItsRings) {
  Opened device(kLegacy);
  const uint32_t qp = device->create_rc_qp().handle();
  device.computer.kernel.process_ended(device.program.id());
  EXPECT_TRUE(device.computer.adapter.qps().empty());

  // The stranger's QP gets the same number, and the old handle must not reach it.
  Program stranger(device.computer);
  ASSERT_EQ(Uverbs(stranger).create_rc_qp().error, 0);
  EXPECT_EQ(device->modify_qp(to_init(qp, 1)).error, EPROTO);
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_QP, qp).error, 0);
  EXPECT_EQ(device.computer.adapter.qps().at(0).state, sim::QpState::kReset);
}

TEST(AddressHandle, TheProposedKernelReturnsTheDestinationMac) {
  const auto create = [](sim::Profile profile) {
    Opened device(profile);
    ib_uverbs_create_ah request{.pd_handle = device->alloc_pd().handle(),
                                .attr = {.is_global = 1, .port_num = 1}};
    std::ranges::copy(ip("127.0.0.2"), request.attr.grh.dgid);
    return device->write(IB_USER_VERBS_CMD_CREATE_AH, {to_bytes(request), 4}, {{}, 8});
  };
  EXPECT_EQ(create(kExtended).error, EOPNOTSUPP);
  EXPECT_EQ(from_bytes<sim::Mac>(create(kProposed).driver), (sim::Mac{2, 'M', 'A', 'N', 'A', 2}));
}

}  // namespace
}  // namespace mana::test
