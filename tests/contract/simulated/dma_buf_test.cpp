// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/contract/simulated/memory_file.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

using DmaBuf = Pair;

TEST_F(DmaBuf, AWriteLandsAtTheRegionsOffsetInTheBuffer) {
  SKIP_BEFORE(kLegacy, "has no dma-buf regions");
  constexpr size_t kOffset = kPageBytes + 8;
  constexpr uint64_t kStart = 0x7000'0008;
  const MemoryFile file(4 * kPageBytes);
  const Mr mr(checked(ibv_reg_dmabuf_mr(b.pd.get(), kOffset, 6000, kStart, file.fd(), kFullAccess),
                      "ibv_reg_dmabuf_mr"));
  a.buffer.fill(1);
  a.qp.post({wr::write(0, {a.buffer.sge(0, 6000)}, {kStart, mr->rkey}),
             wr::read(1, {a.buffer.sge(6000, 6000)}, {kStart, mr->rkey}),
             wr::read(2, {a.buffer.sge(0, 6000)}, {kStart + 1, mr->rkey})});
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, 2) + failed(2, IBV_WC_REM_ACCESS_ERR)));
  EXPECT_TRUE(holds(a.buffer.bytes(6000, 6000), 1));
  ASSERT_EQ(pread(file.fd(), b.buffer.data(), 6000, kOffset), 6000);
  EXPECT_TRUE(holds(b.buffer.bytes(0, 6000), 1));
}

TEST_F(DmaBuf, V74_ItTakesTheRightsToBindAndToAtomics) {
  SKIP_BEFORE(kLegacy, "has no dma-buf regions");
  const MemoryFile file(kPageBytes);
  const auto refusal_of = [&](int access) {
    return refusal<ibv_dereg_mr>(ibv_reg_dmabuf_mr(a.pd.get(), 0, 64, 0, file.fd(), access));
  };
  EXPECT_EQ(refusal_of(kFullAccess | IBV_ACCESS_MW_BIND | IBV_ACCESS_REMOTE_ATOMIC), 0);
  EXPECT_EQ(refusal_of(IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
}

TEST_F(DmaBuf, ABadDescriptorOrRangeIsRefused) {
  SKIP_BEFORE(kLegacy, "has no dma-buf regions");
  const MemoryFile file(kPageBytes);
  const auto refusal_of = [&](size_t length, uint64_t iova, int fd) {
    return refusal<ibv_dereg_mr>(ibv_reg_dmabuf_mr(a.pd.get(), 0, length, iova, fd, 0));
  };
  EXPECT_EQ(refusal_of(kPageBytes, 0, -1), EBADF);
  EXPECT_EQ(refusal_of(kPageBytes + 1, 0, file.fd()), EINVAL);
  EXPECT_EQ(refusal_of(64, 8, file.fd()), EINVAL);
}

}  // namespace
}  // namespace mana::test
