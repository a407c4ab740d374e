// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// MRs of each kind, windows, locked memory, and the proposed FMRs.
#include "tests/kernel/fixtures.h"
#include "uapi/mana_proposed.h"

namespace mana::test {
namespace {

namespace proposed = uapi::proposed;

TEST(Mr, AccessFlagsFollowTheProfile) {
  const struct {
    uint32_t access;
    std::array<int, 3> errors;  // oldest, legacy, linux-7.3
  } cases[] = {
      {IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ, {0, 0, 0}},
      {IBV_ACCESS_RELAXED_ORDERING, {0, 0, 0}},
      {IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC, {EINVAL, 0, 0}},
      {IBV_ACCESS_ZERO_BASED, {EINVAL, 0, 0}},
      {IBV_ACCESS_MW_BIND, {EINVAL, EINVAL, 0}},
      {IBV_ACCESS_REMOTE_WRITE, {EINVAL, EINVAL, EINVAL}},
      {IBV_ACCESS_HUGETLB, {EINVAL, EINVAL, EINVAL}},
      {IBV_ACCESS_ON_DEMAND, {EOPNOTSUPP, EOPNOTSUPP, EOPNOTSUPP}},
  };
  for (size_t age = 0; age < 3; ++age) {
    Opened device(sim::kProfiles[age]);
    const uint32_t pd = device->alloc_pd().handle();
    for (const auto& [access, errors] : cases) {
      EXPECT_EQ(device->reg_mr(pd, 100, 100, access).error, errors[age]) << age << ' ' << access;
    }
  }
}

TEST(Mr, RefusalsAreThoseSeenOnLinux73) {
  Opened device(kLinux73);
  const uint32_t pd = device->alloc_pd().handle();
  EXPECT_EQ(device->reg_mr(pd, 100, 0).error, EINVAL);
  EXPECT_EQ(device->reg_mr(pd + 1, 100, 100).error, ENOENT);
}

TEST(Mr, TheRangeMustBePinnable) {
  Opened device(kLegacy);
  const uint32_t pd = device->alloc_pd().handle();
  EXPECT_EQ(device->reg_mr(pd, 0, 0).error, EINVAL);
  EXPECT_EQ(device->reg_mr(pd, UINT64_MAX - 8, 16).error, EINVAL);
  EXPECT_EQ(device->reg_mr(pd, AddressSpace::kEnd - 1, 2).error, EFAULT);
  EXPECT_EQ(device->reg_mr(pd, AddressSpace::kReadOnlyStart, 1).error, 0);
  EXPECT_EQ(device->reg_mr(pd, AddressSpace::kReadOnlyStart, 1, IBV_ACCESS_LOCAL_WRITE).error,
            EFAULT);
}

TEST(Memlock, CountsEachProcessesPagesAcrossContexts) {
  Opened device({.memlock_bytes = 3 * 4096});
  Uverbs second(device.program);
  const uint32_t pd = device->alloc_pd().handle();
  const uint32_t straddling = device->reg_mr(pd, 4095, 2).handle();
  EXPECT_EQ(second.create_cq().error, 0);
  EXPECT_EQ(second.create_cq().error, ENOMEM);

  Program stranger(device.computer);
  EXPECT_EQ(Uverbs(stranger).create_cq().error, 0);
  ASSERT_EQ(device->destroy(UVERBS_OBJECT_MR, straddling).error, 0);
  EXPECT_EQ(second.create_cq(128).error, 0);
  EXPECT_EQ(Opened({.memlock_bytes = 0})->create_cq().error, EPERM);
}

TEST(Memlock, AHalfBuiltQpGivesItsPagesBack) {
  Opened device({.memlock_bytes = 4 * 4096});
  EXPECT_EQ(device->create_rc_qp().error, ENOMEM);
  EXPECT_EQ(device.computer.kernel.status().contexts.at(0).pinned_bytes, 4096u);
}

int reg_dma_buf(Uverbs& verbs, int descriptor, uint64_t offset, uint64_t length, uint64_t iova) {
  const uint32_t pd = verbs.alloc_pd().handle();
  return verbs
      .method(UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR,
              {Attribute::handle(UVERBS_ATTR_REG_DMABUF_MR_HANDLE),
               Attribute::handle(UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE, pd),
               Attribute::in(UVERBS_ATTR_REG_DMABUF_MR_OFFSET, offset),
               Attribute::in(UVERBS_ATTR_REG_DMABUF_MR_LENGTH, length),
               Attribute::in(UVERBS_ATTR_REG_DMABUF_MR_IOVA, iova),
               Attribute::in(UVERBS_ATTR_REG_DMABUF_MR_FD, descriptor),
               Attribute::out(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, 4),
               Attribute::out(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, 4)})
      .error;
}

TEST(DmaBuf, TheRangeMustLieInTheBuffer) {
  Opened device(kLegacy);
  EXPECT_EQ(reg_dma_buf(device.verbs, Program::kDmaBuf, 8, Program::kDmaBufBytes - 8, 0x7008), 0);
  EXPECT_EQ(reg_dma_buf(device.verbs, Program::kDmaBuf, 8, Program::kDmaBufBytes, 0x7008), EINVAL);
  EXPECT_EQ(reg_dma_buf(device.verbs, Program::kDmaBuf, 8, 8, 0x7000), EINVAL);
  EXPECT_EQ(reg_dma_buf(device.verbs, 5, 0, 8, 0), EBADF);
  Opened old(kOldest);
  EXPECT_EQ(reg_dma_buf(old.verbs, Program::kDmaBuf, 0, 8, 0), EOPNOTSUPP);
}

Outcome alloc_dm(Uverbs& verbs, uint64_t length) {
  return verbs.method(UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC,
                      {Attribute::handle(UVERBS_ATTR_ALLOC_DM_HANDLE),
                       Attribute::in(UVERBS_ATTR_ALLOC_DM_LENGTH, length),
                       Attribute::in(UVERBS_ATTR_ALLOC_DM_ALIGNMENT, 0u)});
}

TEST(DeviceMemory, IsHeldByItsZeroBasedMrs) {
  Opened device(kExtended);
  const uint32_t pd = device->alloc_pd().handle();
  const uint32_t dm = alloc_dm(device.verbs, 4096).handle();
  const auto reg = [&](uint64_t offset, uint64_t length, uint32_t access) {
    return device->method(UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG,
                          {Attribute::handle(UVERBS_ATTR_REG_DM_MR_HANDLE),
                           Attribute::in(UVERBS_ATTR_REG_DM_MR_OFFSET, offset),
                           Attribute::in(UVERBS_ATTR_REG_DM_MR_LENGTH, length),
                           Attribute::handle(UVERBS_ATTR_REG_DM_MR_PD_HANDLE, pd),
                           Attribute::in(UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS, access),
                           Attribute::handle(UVERBS_ATTR_REG_DM_MR_DM_HANDLE, dm),
                           Attribute::out(UVERBS_ATTR_REG_DM_MR_RESP_LKEY, 4),
                           Attribute::out(UVERBS_ATTR_REG_DM_MR_RESP_RKEY, 4)});
  };
  EXPECT_EQ(reg(0, 4096, 0).error, EINVAL);
  EXPECT_EQ(reg(1, 4096, IBV_ACCESS_ZERO_BASED).error, EINVAL);
  const uint32_t mr = reg(96, 4000, IBV_ACCESS_ZERO_BASED).handle();
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_DM, dm).error, EBUSY);
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_MR, mr).error, 0);
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_DM, dm).error, 0);
  EXPECT_EQ(alloc_dm(device.verbs, uint64_t{1} << 40).error, EPROTO);
  Opened old(kLegacy);
  EXPECT_EQ(alloc_dm(old.verbs, 4096).error, EPROTONOSUPPORT);
}

TEST(Window, HasOneOfTwoTypes) {
  const auto alloc = [](sim::Profile profile, uint8_t type) {
    Opened device(profile);
    const ib_uverbs_alloc_mw request{0, device->alloc_pd().handle(), type};
    return device->write(IB_USER_VERBS_CMD_ALLOC_MW, {to_bytes(request), 8}).error;
  };
  EXPECT_EQ(alloc(kExtended, IBV_MW_TYPE_1), 0);
  EXPECT_EQ(alloc(kExtended, IBV_MW_TYPE_2), 0);
  EXPECT_EQ(alloc(kExtended, 3), EINVAL);
  EXPECT_EQ(alloc(kLegacy, IBV_MW_TYPE_1), EOPNOTSUPP);
}

Outcome query_fmr(Uverbs& verbs) {
  return verbs.method(proposed::kFmrObject, proposed::kQuery,
                      {Attribute::out(proposed::kQueryResponse, 24)});
}

Outcome alloc_fmr_pd(Uverbs& verbs) {
  return verbs.alloc_pd({to_bytes(uapi::PdCommand{proposed::kFmrPd})});
}

Outcome alloc_fmr(Uverbs& verbs, uint32_t pd, uint32_t max_pages) {
  return verbs.method(
      proposed::kFmrObject, proposed::kAlloc,
      {Attribute::handle(proposed::kAllocHandle), Attribute::handle(proposed::kAllocPd, pd),
       Attribute::in(proposed::kAllocMaxPages, max_pages), Attribute::out(proposed::kAllocLkey, 4),
       Attribute::out(proposed::kAllocRkey, 4)});
}

TEST(Fmr, IsOfferedOnlyByTheProposedRdmaDevice) {
  using Words = std::array<uint32_t, 6>;
  Opened device(kProposed);
  EXPECT_EQ(query_fmr(device.verbs).output<Words>(proposed::kQueryResponse),
            (Words{0x524d4658, 1, 0b1101, 504, 0x3ff000, 0}));
  Opened ethernet(kProposed, "uverbs1");
  EXPECT_EQ(query_fmr(ethernet.verbs).error, EOPNOTSUPP);
  Opened stock(kExtended);
  EXPECT_EQ(query_fmr(stock.verbs).error, EPROTONOSUPPORT);
  EXPECT_EQ(alloc_fmr_pd(stock.verbs).error, EOPNOTSUPP);
}

TEST(Fmr, NeedsThePrivilege) {
  Opened device({.profile = kProposed, .unprivileged = true});
  const auto answer =
      query_fmr(device.verbs).output<proposed::QueryResponse>(proposed::kQueryResponse);
  EXPECT_FALSE(answer.flags & answer.kDirectAllowed);
  EXPECT_EQ(alloc_fmr_pd(device.verbs).error, EPERM);
  EXPECT_EQ(alloc_fmr(device.verbs, device->alloc_pd().handle(), 1).error, EPERM);
}

TEST(Fmr, HoldsAPdMadeForIt) {
  Opened device(kProposed);
  const uint32_t pd = alloc_fmr_pd(device.verbs).handle();
  EXPECT_EQ(alloc_fmr(device.verbs, device->alloc_pd().handle(), 1).error, EINVAL);
  EXPECT_EQ(alloc_fmr(device.verbs, pd, 0).error, EINVAL);
  EXPECT_EQ(alloc_fmr(device.verbs, pd, 505).error, EINVAL);
  const uint32_t fmr = alloc_fmr(device.verbs, pd, 504).handle();
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_PD, pd).error, EBUSY);
  const std::vector handle{Attribute::handle(proposed::kDestroyHandle, fmr)};
  EXPECT_EQ(device->method(proposed::kFmrObject, proposed::kDestroy, handle).error, 0);
  EXPECT_EQ(device->destroy(UVERBS_OBJECT_PD, pd).error, 0);
}

TEST(Fmr, DmaAddressesAreGivenOnlyForAnMrsOwnPages) {
  Opened device(kProposed);
  const auto pages = [&](uint32_t mr, uint64_t first, size_t count) {
    return device->method(proposed::kFmrObject, proposed::kMrPages,
                          {Attribute::handle(proposed::kMrPagesHandle, mr),
                           Attribute::in(proposed::kMrPagesFirst, first),
                           Attribute::out(proposed::kMrPagesAddresses, 8 * count)});
  };
  const uint32_t mr = device->reg_mr(alloc_fmr_pd(device.verbs).handle(), 0x1fff, 2).handle();
  const auto both = pages(mr, 0, 2).output<std::array<uint64_t, 2>>(proposed::kMrPagesAddresses);
  EXPECT_NE(both[0], 0x1000u);
  EXPECT_EQ(both[0] % 4096, 0u);
  EXPECT_EQ(pages(mr, 1, 1).output<uint64_t>(proposed::kMrPagesAddresses), both[1]);
  EXPECT_EQ(pages(mr, 1, 2).error, EINVAL);
  EXPECT_EQ(pages(mr, UINT64_MAX, 2).error, EINVAL);
  EXPECT_EQ(pages(device->reg_mr(device->alloc_pd().handle(), 0, 1).handle(), 0, 1).error, EINVAL);
}

}  // namespace
}  // namespace mana::test
