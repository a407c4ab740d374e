// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What holds for every uverbs command: its framing, the driver's payloads, and handles.
#include <rdma/rdma_user_ioctl_cmds.h>

#include "tests/kernel/fixtures.h"

namespace mana::test {
namespace {

TEST(Framing, MalformedWritesAreRefused) {
  Opened device(kLegacy);
  const auto send = [&](const ib_uverbs_cmd_hdr& header, size_t size_bytes) {
    return device.program.write_to(device->file, to_bytes(header, size_bytes)).error;
  };
  EXPECT_EQ(send({IB_USER_VERBS_CMD_ALLOC_PD, 4, 1}, 16), 0);
  EXPECT_EQ(send({IB_USER_VERBS_CMD_ALLOC_PD, 1, 1}, 4), EINVAL);
  EXPECT_EQ(send({IB_USER_VERBS_CMD_ALLOC_PD, 5, 1}, 16), EINVAL);
  EXPECT_EQ(send({IB_USER_VERBS_CMD_ALLOC_PD, 3, 1}, 12), ENOSPC);
  EXPECT_EQ(send({IB_USER_VERBS_CMD_ALLOC_PD, 4, 0}, 16), ENOSPC);
  EXPECT_EQ(send({0x100 | IB_USER_VERBS_CMD_ALLOC_PD, 4, 1}, 16), EINVAL);
}

TEST(Framing, MalformedMethodsAreRefused) {
  Opened device(kLegacy);
  const auto query_port = [&](const std::vector<Attribute>& attributes) {
    return device->method(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT, attributes).error;
  };
  const auto port = Attribute::in<uint64_t>(UVERBS_ATTR_QUERY_PORT_PORT_NUM, 1);
  const auto response = Attribute::out(UVERBS_ATTR_QUERY_PORT_RESP, 48);
  EXPECT_EQ(query_port({port, response, {.id = 9, .mandatory = false}}), 0);
  EXPECT_EQ(query_port({port, response, {.id = 9}}), EPROTONOSUPPORT);
  EXPECT_EQ(query_port({port, response, port}), EINVAL);
  EXPECT_EQ(query_port({port}), EINVAL);
  EXPECT_EQ(query_port({port, Attribute::out(UVERBS_ATTR_QUERY_PORT_RESP, 8)}), EINVAL);

  const ib_uverbs_ioctl_hdr foreign{.length = sizeof(foreign), .driver_id = 1};
  EXPECT_EQ(device.program.ioctl(device->file, device.program.place(to_bytes(foreign))).error,
            EINVAL);
  EXPECT_EQ(device.program.ioctl(device->file, AddressSpace::kEnd).error, EFAULT);
}

TEST(Framing, NoProfileHasWhatManaIbLacks) {
  for (const sim::Profile profile : sim::kProfiles) {
    Opened device(profile);
    for (const uint32_t code :
         {IB_USER_VERBS_CMD_QUERY_QP, IB_USER_VERBS_CMD_RESIZE_CQ, IB_USER_VERBS_CMD_REREG_MR,
          IB_USER_VERBS_CMD_CREATE_SRQ, IB_USER_VERBS_CMD_POST_SEND, IB_USER_VERBS_CMD_POLL_CQ}) {
      EXPECT_EQ(device->write(code, {Bytes(64), 256}).error, EOPNOTSUPP) << code;
    }
  }
}

TEST(Framing, OnlyNewKernelsAnswerTheContextPayload) {
  using Response = std::array<uint64_t, 2>;
  constexpr uint64_t kUntouched = 0xaaaa'aaaa'aaaa'aaaa;
  EXPECT_EQ(from_bytes<Response>(Opened(kLegacy)->context.driver),
            (Response{kUntouched, kUntouched}));
  EXPECT_EQ(from_bytes<Response>(Opened(kExtended)->context.driver), (Response{0b111, 0}));
}

TEST(Framing, OldKernelsIgnoreWhatNewOnesRefuse) {
  for (const auto& [profile, error] : {std::pair{kLegacy, 0}, {kExtended, EOPNOTSUPP}}) {
    Opened device(profile);
    EXPECT_EQ(device->alloc_pd({to_bytes(std::array{0, 0, 0, 0})}).error, 0);
    EXPECT_EQ(device->alloc_pd({to_bytes(std::array{0, 0, 0, 1})}).error, error);
    EXPECT_EQ(device->alloc_pd({to_bytes(uapi::PdCommand{1 << 5})}).error, error);
    EXPECT_EQ(device->create_cq(64, -1, {kRing, 3}).error, error);
  }
}

TEST(Framing, ShortPdNumbersFitSixteenBits) {
  Opened device(kExtended);
  const auto number = [&](uint32_t flags) {
    return from_bytes<uint32_t>(device->alloc_pd({to_bytes(uapi::PdCommand{flags}), 8}).driver);
  };
  EXPECT_GT(number(0), 0xffffu);
  EXPECT_LE(number(uapi::PdCommand::kShortPdn), 0xffffu);
}

TEST(Handles, AnObjectInUseSurvives) {
  Opened device(kLegacy);
  const uint32_t pd = device->alloc_pd().handle();
  const uint32_t cq = device->create_cq().handle();
  const uint32_t qp = device->create_qp(IBV_QPT_RC, pd, cq, {to_bytes(kRcRings)}).handle();
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_PD, pd).error, EBUSY);
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_CQ, cq).error, EBUSY);
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_PD, qp).error, EINVAL);
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_QP, qp).error, 0);
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_QP, qp).error, ENOENT);
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_CQ, cq).error, 0);
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_PD, pd).error, 0);
}

TEST(Handles, BelongToOneContext) {
  Opened device(kLegacy);
  const uint32_t pd = device->alloc_pd().handle();
  const sim::FileId channel = device->create_channel().file;
  Uverbs other(device.program);
  EXPECT_EQ(other.reg_mr(pd, 0, 1).error, EINVAL);
  EXPECT_EQ(other.create_cq(64, static_cast<int>(channel)).error, EBADF);
}

TEST(Handles, AFailedResponseLeavesNoObject) {
  Opened device(kLegacy);
  const std::array<uint64_t, 2> frame{
      from_bytes<uint64_t>(to_bytes(ib_uverbs_cmd_hdr{IB_USER_VERBS_CMD_ALLOC_PD, 4, 1})),
      AddressSpace::kReadOnlyStart};
  EXPECT_EQ(device.program.write_to(device->file, to_bytes(frame)).error, EFAULT);
  EXPECT_EQ(device.computer.kernel.status().contexts.at(0).pds, 0u);
}

TEST(Handles, ClosingTheFileDestroysEverything) {
  Opened device(kLegacy);
  ASSERT_EQ(device->create_rc_qp().error, 0);
  ASSERT_EQ(device.computer.adapter.qps().size(), 1u);
  device.program.close(device->file);
  EXPECT_TRUE(device.computer.adapter.qps().empty());
  EXPECT_TRUE(device.computer.kernel.status().contexts.empty());
}

TEST(DoorbellPage, IsOneSharedPageAtOffsetZero) {
  Opened device(kLegacy);
  sim::Kernel& kernel = device.computer.kernel;
  EXPECT_EQ(kernel.mmap(device->file, 0, 4096, true).error, 0);
  EXPECT_EQ(kernel.mmap(device->file, 4096, 4096, true).error, EINVAL);
  EXPECT_EQ(kernel.mmap(device->file, 0, 8192, true).error, EINVAL);
  EXPECT_EQ(kernel.mmap(device->file, 0, 4096, false).error, EINVAL);
  EXPECT_NE(kernel.mmap(Uverbs(device.program).file, 0, 4096, true).doorbell_page,
            kernel.mmap(device->file, 0, 4096, true).doorbell_page);
}

}  // namespace
}  // namespace mana::test
