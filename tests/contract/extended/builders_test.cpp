// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <endian.h>

#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

constexpr QpOptions kBuilderQp{.inline_bytes = 64, .send_ops = kRcSendOps};

class Builders : public Pair {
 protected:
  Builders() : Pair({.qp = kBuilderQp}) {}

  ibv_qp_ex* qp() const { return ibv_qp_to_qp_ex(a.qp); }

  // Requests that use every ring, counter and kind of slot.
  std::vector<Send> mixed_batch(size_t count) const {
    const Send kinds[] = {wr::read(0, {a.buffer.sge(8000, 2500)}, b.buffer.remote()),
                          wr::write(0, {a.buffer.sge(0, 64)}, b.buffer.remote(8000)).inlined(),
                          wr::write(0, Sges(4, a.buffer.sge(0, 700)), b.buffer.remote(8000))};
    std::vector<Send> batch;
    for (uint64_t id = 0; id < count; ++id) batch.emplace_back(kinds[id % 3]).wr.wr_id = id;
    return batch;
  }

  // That none of mixed_batch() ran, and that the queue has all its room.
  void expect_no_trace() {
    settle();
    ASSERT_TRUE(is_empty(a.send_cq));
    const uint32_t depth = a.qp.granted().max_send_wr;
    const Send read = wr::read(0, {a.buffer.sge(0, 100)}, b.buffer.remote());
    ASSERT_EQ(try_post_batch(a.qp, repeat(read, depth)), 0);
    ASSERT_TRUE(yields(a.send_cq, succeeded(0, depth)));
    ASSERT_TRUE(is_blank(a.buffer.bytes(8000)) && is_blank(b.buffer.bytes(8000)));
  }
};

TEST_F(Builders, V81_AnOperationThatCannotBeGrantedIsEopnotsupp) {
  for (const uint64_t op :
       {uint64_t{IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP}, uint64_t{IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD},
        uint64_t{IBV_QP_EX_WITH_BIND_MW}, uint64_t{IBV_QP_EX_WITH_TSO}, uint64_t{1} << 63}) {
    const QpOptions options{.send_ops = kRcSendOps | op};
    EXPECT_EQ(qp_refusal(init_attributes(a.pd.get(), a.send_cq, a.recv_cq, options)), EOPNOTSUPP)
        << op;
  }
}

TEST_F(Builders, V81_OnlyAQpThatAskedForBuildersHasThem) {
  EXPECT_NE(qp(), nullptr);
  renew();
  EXPECT_EQ(qp(), nullptr);
}

TEST_F(Builders, V81_EachBuilderActsAsItsTwin) {
  for (const ibv_wr_opcode opcode : kDataOpcodes) {
    for (const Sges& sges :
         {Sges{}, Sges{a.buffer.sge(0, 60)}, Sges{a.buffer.sge(0, 20), a.buffer.sge(20, 40)}}) {
      for (const unsigned flags : {0U, unsigned{IBV_SEND_INLINE}}) {
        const bool is_read = opcode == IBV_WR_RDMA_READ;
        if (is_read && flags) continue;
        const uint32_t length = sges.empty() ? 0 : 60;
        Send request = prepare(opcode, 1, 0).with_flags(flags);
        request.sges = sges;
        request.wr.imm_data = htobe32(0x01020304);
        (is_read ? b : a).buffer.fill(1);
        (is_read ? a : b).buffer.clear();
        post_batch(a.qp, {request});

        const ibv_wc sent = a.send_cq.wait();
        ASSERT_TRUE(sent.status == IBV_WC_SUCCESS && sent.opcode == completion_opcode(opcode))
            << sent;
        const Buffer& target = (is_read ? a : b).buffer;
        ASSERT_TRUE(holds(target.bytes(0, length), 1) && is_blank(target.bytes(length))) << sent;
        if (!consumes_receive(opcode)) continue;
        const ibv_wc got = b.recv_cq.wait();
        EXPECT_EQ(got.byte_len, length);
        EXPECT_EQ(got.wc_flags & IBV_WC_WITH_IMM ? be32toh(got.imm_data) : 0,
                  opcode == IBV_WR_SEND ? 0 : 0x01020304U);
      }
    }
  }
}

TEST_F(Builders, V81_BatchesOfBothKindsAlternate) {
  for (int lap = 0; lap < 10; ++lap) {
    post_batch(a.qp, mixed_batch(4));
    a.qp.post(mixed_batch(5));
    post_batch(a.qp, mixed_batch(1));
    ASSERT_TRUE(yields(a.send_cq, succeeded(0, 4) + succeeded(0, 5) + succeeded(0)));
  }
}

TEST_F(Builders, V82_IdAndFlagsAreSampledByTheBuilderCall) {
  ibv_wr_start(qp());
  for (uint64_t id = 0; id < 4; ++id) {
    qp()->wr_id = id;
    qp()->wr_flags = id % 2 ? IBV_SEND_SIGNALED : 0;
    ibv_wr_rdma_write(qp(), b.buffer.remote().rkey, b.buffer.remote().address);
    qp()->wr_id = 99;
    qp()->wr_flags ^= IBV_SEND_SIGNALED;
    ibv_wr_set_sge(qp(), a.buffer.sge().lkey, a.buffer.sge().addr, 8);
  }
  ASSERT_EQ(ibv_wr_complete(qp()), 0);
  EXPECT_TRUE(yields(a.send_cq, succeeded(1) + succeeded(3)));
}

TEST_F(Builders, V82_NothingRunsBeforeComplete) {
  fill(a.buffer.bytes(0, 1000), 1);
  fill(b.buffer.bytes(0, 2500), 2);
  ibv_wr_start(qp());
  for (const Send& request : mixed_batch(6)) build(qp(), request);
  settle();
  EXPECT_TRUE(is_blank(a.buffer.bytes(8000)) && is_blank(b.buffer.bytes(8000)));
  ASSERT_EQ(ibv_wr_complete(qp()), 0);
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, 6)));
  EXPECT_TRUE(holds(a.buffer.bytes(8000, 2500), 2) && holds(b.buffer.bytes(8000, 700), 1));
}

TEST_F(Builders, V83_OneBadRequestFailsTheWholeBatch) {
  const Send bad_requests[] = {
      wr::write(0, Sges(a.qp.granted().max_send_sge + 1, a.buffer.sge(0, 1))),
      wr::write(0, {a.buffer.sge(0, a.qp.granted().max_inline_data + 1)}).inlined(),
      wr::write(0, {a.buffer.sge(0, UINT32_MAX), a.buffer.sge(0, 9)}),
      wr::write(0, {a.buffer.sge(0, UINT32_MAX)}), wr::read(0, {a.buffer.sge(0, 8)}).inlined()};
  fill(b.buffer.bytes(0, 2500), 1);
  for (const Send& bad : bad_requests) {
    for (const size_t position : {0, 2, 4}) {
      std::vector<Send> batch = mixed_batch(5);
      batch[position] = bad;
      ASSERT_EQ(try_post_batch(a.qp, batch), EINVAL) << &bad - bad_requests << " at " << position;
      ASSERT_NO_FATAL_FAILURE(expect_no_trace());
    }
  }
}

TEST_F(Builders, V83_TheFirstErrorIsTheOneReturned) {
  const Send too_long = wr::write(0, {a.buffer.sge(0, UINT32_MAX)});
  fill(b.buffer.bytes(0, 2500), 1);
  std::vector<Send> overflowing = mixed_batch(a.qp.granted().max_send_wr + 40);
  overflowing.back() = too_long;
  EXPECT_EQ(try_post_batch(a.qp, overflowing), ENOMEM);
  overflowing.front() = too_long;
  EXPECT_EQ(try_post_batch(a.qp, overflowing), EINVAL);
  expect_no_trace();
}

TEST_F(Builders, V83_ABatchIsEinvalBeforeRtsAndFlushesInErr) {
  renew(kBuilderQp);
  EXPECT_EQ(try_post_batch(a.qp, mixed_batch(3)), EINVAL);
  connect(a.qp, b.qp);
  a.qp.move_to(IBV_QPS_ERR);
  EXPECT_EQ(try_post_batch(a.qp, mixed_batch(3)), 0);
  EXPECT_TRUE(yields(a.send_cq, flushed(0, 3)));
}

TEST_F(Builders, V84_AnAbortAtAnyPositionLeavesNoTrace) {
  fill(b.buffer.bytes(0, 2500), 1);
  for (size_t count = 0; count <= a.qp.granted().max_send_wr + 1; ++count) {
    ibv_wr_start(qp());
    for (const Send& request : mixed_batch(count)) build(qp(), request);
    if (count % 2) ibv_wr_send(qp());  // and one that is half built
    ibv_wr_abort(qp());
    ASSERT_NO_FATAL_FAILURE(expect_no_trace()) << count;
  }
}

TEST_F(Builders, V84_AnAbortLeavesEarlierInlineDataAlone) {
  a.buffer.fill(1);
  post_batch(a.qp, {wr::send(1, {a.buffer.sge(0, 64)}).inlined()});
  a.buffer.fill(2);
  ibv_wr_start(qp());
  for (int i = 0; i < 40; ++i) build(qp(), wr::send(2, {a.buffer.sge(0, 64)}).inlined());
  ibv_wr_abort(qp());
  b.qp.post(wr::recv(1, {b.buffer.sge()}));
  EXPECT_TRUE(yields(a.send_cq, succeeded(1)));
  EXPECT_TRUE(holds(b.buffer.bytes(0, 64), 1));
}

TEST_F(Builders, V84_AnEmptyBatchSucceeds) {
  EXPECT_EQ(try_post_batch(a.qp, {}), 0);
  expect_no_trace();
}

}  // namespace
}  // namespace mana::test
