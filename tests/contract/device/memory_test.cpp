// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

using Dm = Owned<ibv_dm, ibv_free_dm>;
using Mw = Owned<ibv_mw, ibv_dealloc_mw>;

class Memory : public Pair {
 protected:
  static constexpr unsigned kZeroBased = kFullAccess | IBV_ACCESS_ZERO_BASED;

  Dm make_dm(size_t length) const {
    ibv_alloc_dm_attr attr{.length = length};
    return Dm(checked(ibv_alloc_dm(device.context(), &attr), "ibv_alloc_dm"));
  }

  void expect_write(Remote target, size_t length, const Outcomes& expected) const {
    a.buffer.fill(1);
    a.qp.post(wr::write(1, {a.buffer.sge(0, length)}, target));
    EXPECT_TRUE(yields(a.send_cq, expected));
  }
};

TEST_F(Memory, ARegionAppearsAtTheIovaThatItWasGiven) {
  constexpr uint64_t kElsewhere = 0x1234'5000'0064;
  const Mr mr(
      checked(ibv_reg_mr_iova(b.pd.get(), b.buffer.data() + 0x64, 5000, kElsewhere, kFullAccess),
              "ibv_reg_mr_iova"));
  expect_write({kElsewhere + 10, mr->rkey}, 4990, succeeded(1));
  EXPECT_TRUE(holds(b.buffer.bytes(0x64 + 10, 4990), 1));
  expect_write({b.buffer.remote(0x64).address, mr->rkey}, 1, failed(1, IBV_WC_REM_ACCESS_ERR));
}

TEST_F(Memory, V74_TheRightsToBindAndToAtomicsAreAcceptedAndGrantNoWriting) {
  constexpr unsigned kIdle = IBV_ACCESS_MW_BIND | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_LOCAL_WRITE;
  const Mr open(checked(ibv_reg_mr(b.pd.get(), b.buffer.data(), 64, kIdle | kFullAccess), "an MR"));
  const Mr shut(checked(ibv_reg_mr_iova(b.pd.get(), b.buffer.data(), 64, 0, kIdle), "an MR"));
  expect_write({b.buffer.remote().address, open->rkey}, 64, succeeded(1));
  expect_write({0, shut->rkey}, 64, failed(1, IBV_WC_REM_ACCESS_ERR));
}

TEST_F(Memory, V74_DeviceMemoryTakesTheRightsToBindAndToAtomics) {
  SKIP_BEFORE(kLinux73, "has no device memory");
  const Dm dm = make_dm(64);
  const auto refusal_of = [&](unsigned access) {
    return refusal<ibv_dereg_mr>(ibv_reg_dm_mr(a.pd.get(), dm.get(), 0, 64, access));
  };
  EXPECT_EQ(refusal_of(kZeroBased | IBV_ACCESS_MW_BIND | IBV_ACCESS_REMOTE_ATOMIC), 0);
  EXPECT_EQ(refusal_of(IBV_ACCESS_ZERO_BASED | IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
}

TEST_F(Memory, AZeroBasedRegionIsAddressedByOffset) {
  SKIP_BEFORE(kLegacy, "has no zero-based regions");
  const Mr mr(checked(ibv_reg_mr(b.pd.get(), b.buffer.data() + kPageBytes, 5000, kZeroBased),
                      "ibv_reg_mr"));
  expect_write({10, mr->rkey}, 4990, succeeded(1));
  EXPECT_TRUE(holds(b.buffer.bytes(kPageBytes + 10, 4990), 1));
  expect_write({11, mr->rkey}, 4990, failed(1, IBV_WC_REM_ACCESS_ERR));
}

TEST_F(Memory, WhatIsWrittenToDeviceMemoryCanBeReadBackAndSent) {
  SKIP_BEFORE(kLinux73, "has no device memory");
  const Dm dm = make_dm(8192);
  const Mr whole(
      checked(ibv_reg_dm_mr(b.pd.get(), dm.get(), 0, 8192, kZeroBased), "ibv_reg_dm_mr"));
  const Mr half(
      checked(ibv_reg_dm_mr(b.pd.get(), dm.get(), 4096, 4096, kZeroBased), "ibv_reg_dm_mr"));
  expect_write({4096 + 5, whole->rkey}, 3000, succeeded(1));

  a.buffer.clear();
  a.qp.post(wr::read(2, {a.buffer.sge(0, 3000)}, {5, half->rkey}));
  b.qp.post(wr::write(3, {{5, 3000, half->lkey}}, a.buffer.remote(3000)));
  EXPECT_TRUE(yields(a.send_cq, succeeded(2)) && yields(b.send_cq, succeeded(3)));
  EXPECT_TRUE(holds(a.buffer.bytes(0, 3000), 1) && holds(a.buffer.bytes(3000, 3000), 1));
  expect_write({4096 - 2999, half->rkey}, 3000, failed(1, IBV_WC_REM_ACCESS_ERR));
}

TEST_F(Memory, ARegionOfDeviceMemoryIsZeroBasedLiesInsideItAndHoldsIt) {
  SKIP_BEFORE(kLinux73, "has no device memory");
  const Dm dm = make_dm(4096);
  EXPECT_EQ(refusal<ibv_dereg_mr>(ibv_reg_dm_mr(a.pd.get(), dm.get(), 0, 64, kFullAccess)), EINVAL);
  EXPECT_EQ(refusal<ibv_dereg_mr>(ibv_reg_dm_mr(a.pd.get(), dm.get(), 1, 4096, kZeroBased)),
            EINVAL);
  const Mr mr(checked(ibv_reg_dm_mr(a.pd.get(), dm.get(), 0, 64, kZeroBased), "ibv_reg_dm_mr"));
  EXPECT_EQ(ibv_free_dm(dm.get()), EBUSY);
}

// How to ask the adapter for a bind is not public.
TEST_F(Memory, V75_AWindowCannotBeBoundAndGrantsNothing) {
  SKIP_BEFORE(kLinux73, "has no memory windows");
  for (const ibv_mw_type type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2}) {
    reconnect();
    const Mw mw(checked(ibv_alloc_mw(b.pd.get(), type), "ibv_alloc_mw"));
    EXPECT_TRUE(mw->type == type && mw->pd == b.pd.get());
    Send bind = wr::any(IBV_WR_BIND_MW, 1);
    bind.wr.bind_mw = {mw.get(),
                       mw->rkey,
                       {b.buffer.mr(), b.buffer.remote().address, 64, IBV_ACCESS_REMOTE_WRITE}};
    ibv_mw_bind by_verb{.bind_info = bind.wr.bind_mw.bind_info};
    EXPECT_EQ(ibv_bind_mw(b.qp, mw.get(), &by_verb), type == IBV_MW_TYPE_1 ? EOPNOTSUPP : EINVAL);
    EXPECT_EQ(b.qp.try_post(bind), EINVAL);
    expect_write({b.buffer.remote().address, mw->rkey}, 8, failed(1, IBV_WC_REM_ACCESS_ERR));
    EXPECT_TRUE(b.buffer.is_blank());
  }
}

TEST_F(Memory, V71_AWindowHoldsItsPd) {
  SKIP_BEFORE(kLinux73, "has no memory windows");
  const Pd pd = make_pd(device);
  const Mw mw(checked(ibv_alloc_mw(pd.get(), IBV_MW_TYPE_2), "ibv_alloc_mw"));
  EXPECT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
}

}  // namespace
}  // namespace mana::test
