// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What the adapter sees of ibv_wr_* batches.
#include <cerrno>

#include "gdma/wqe.h"
#include "tests/scripted/script.h"

namespace mana::test {
namespace {

MANA_IN_BOTH_FORMATS(Builder);

constexpr QpOptions kBuilderQp{.send_depth = 8, .inline_bytes = 64, .send_ops = kAllSendOps};

void build_sample(ibv_qp_ex* qp, uint32_t requests) {
  static constexpr char kText[] = "a batch";
  for (uint32_t i = 0; i < requests; ++i) {
    qp->wr_id = 9;
    qp->wr_flags = IBV_SEND_SIGNALED;
    if (i % 2 == 0) {
      ibv_wr_rdma_read(qp, 1, 0x1000);
      ibv_wr_set_sge(qp, 2, 0x2000, 3 * kMtuBytes);
    } else {
      ibv_wr_send(qp);
      ibv_wr_set_inline_data(qp, const_cast<char*>(kText), sizeof kText);
    }
  }
}

// What a READ posted next looks like, which depends on every counter and both rings.
std::vector<uint8_t> next_read(Script& s) {
  s.qp.post(wr::read(1, packets(1)));
  EXPECT_EQ(s.doorbells(), s.qp.rings.rollback ? "READ 32+1, SQ 64" : "READ 32, SQ 128");
  std::vector<uint8_t> bytes = s.qp.rings.send.bytes(0, 64);
  for (const uint8_t byte : s.qp.rings.read.bytes(0, 32)) bytes.push_back(byte);
  return bytes;
}

std::vector<uint8_t> first_read_of_a_new_qp(Format format) {
  Script s(format, kBuilderQp);
  return next_read(s);
}

TEST_P(Builder, V82_NothingIsRungBeforeTheBatchIsComplete) {
  Script s(GetParam(), kBuilderQp);
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(s.qp);
  ibv_wr_start(qp);
  build_sample(qp, 3);
  EXPECT_EQ(s.doorbells(), "");
  EXPECT_EQ(s.qp.rings.rollback ? s.qp.rings.rollback->right_units : 0, 0u);
  EXPECT_EQ(ibv_wr_complete(qp), 0);
  EXPECT_EQ(s.doorbells(), s.qp.rings.rollback ? "READ 64+2, SQ 192" : "READ 64, SQ 384");
}

TEST_P(Builder, V84_AnAbortAtAnyPositionRestoresRingsCountersAndSlots) {
  const std::vector<uint8_t> expected = first_read_of_a_new_qp(GetParam());
  Script s(GetParam(), kBuilderQp);
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(s.qp);
  for (uint32_t requests = 0; requests <= kBuilderQp.send_depth + 1; ++requests) {
    ibv_wr_start(qp);
    build_sample(qp, requests);
    ibv_wr_abort(qp);
  }
  EXPECT_EQ(s.doorbells(), "");
  EXPECT_EQ(next_read(s), expected);

  ibv_wr_start(qp);
  build_sample(qp, kBuilderQp.send_depth - 1);
  EXPECT_EQ(ibv_wr_complete(qp), 0);
  s.qp.acknowledge(kFirstPsn);
  EXPECT_EQ(s.cq.take(), "1 ok");
}

TEST_P(Builder, V83_V84_AFailedOrEmptyBatchRingsNothing) {
  const std::vector<uint8_t> expected = first_read_of_a_new_qp(GetParam());
  Script s(GetParam(), kBuilderQp);
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(s.qp);
  ibv_wr_start(qp);
  EXPECT_EQ(ibv_wr_complete(qp), 0);
  ibv_wr_start(qp);
  build_sample(qp, kBuilderQp.send_depth + 1);
  EXPECT_EQ(ibv_wr_complete(qp), ENOMEM);
  EXPECT_EQ(s.doorbells(), "");
  EXPECT_EQ(next_read(s), expected);
}

// A builder writes before it is known whether its batch will be posted.
TEST_P(Builder, V83_AFailedBatchWritesNothingOutsideItsRingsWhereverItStarts) {
  Script s(GetParam(), kBuilderQp);
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(s.qp);
  const Sges too_many(kBuilderQp.send_sges + 1, packets(1)[0]);
  const auto beyond_the_ring = [&] {
    const uint8_t* end = s.qp.rings.send.base + s.qp.rings.send.size_bytes;
    return std::vector(end, end + 512);
  };
  // A legacy WQE of three SGEs takes three units, and so in time starts at each unit of the ring.
  for (uint32_t round = 0; round < 128; ++round) {
    s.qp.post(wr::send(1, Sges(3, {0x1000, 1, 1})));
    s.qp.acknowledge(kFirstPsn + round);
    ASSERT_EQ(s.cq.take(), "1 ok");
    const std::vector<uint8_t> before = beyond_the_ring();
    ibv_wr_start(qp);
    ibv_wr_send(qp);
    ibv_wr_set_sge_list(qp, too_many.size(), too_many.data());
    ibv_wr_send(qp);
    ibv_wr_set_sge(qp, 1, 0x1000, 8);
    ASSERT_EQ(ibv_wr_complete(qp), EINVAL);
    ASSERT_EQ(beyond_the_ring(), before) << round;
  }
}

TEST(BuilderFence, V84_AnAbortRestoresTheFenceThatWasDue) {
  QpOptions options = kBuilderQp;
  options.send_ops |= IBV_QP_EX_WITH_LOCAL_INV;
  Script s(Format::kExtended, options);
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(s.qp);
  s.qp.post(invalidation(1));
  ibv_wr_start(qp);
  build_sample(qp, 1);
  ibv_wr_local_inv(qp, 0x3301);
  ibv_wr_abort(qp);
  s.qp.post({silent(2), invalidation(3)});
  EXPECT_EQ(s.doorbells(), "MMQ 64, MMQ 128, SQ 128");
  EXPECT_EQ(s.qp.rings.send.word(gdma::send_oob::kOtherSerial), 2u);
}

}  // namespace
}  // namespace mana::test
