// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <endian.h>

#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class Uc : public Pair {
 protected:
  static constexpr QpOptions kQueues{
      .inline_bytes = 64, .type = IBV_QPT_UC, .send_ops = kUcSendOps};

  Uc() : Pair({.notified = true, .extended_cqs = true}) {}

  void SetUp() override {
    SKIP_BEFORE(kLinux73, "has no UC");
    reconnect(kQueues);
  }
};

TEST_F(Uc, EachOpcodeMovesItsBytesThroughBothInterfaces) {
  for (const ibv_wr_opcode opcode : std::span(kDataOpcodes).first(4)) {
    for (const uint32_t length : {0, 40, 1024, 5001}) {
      for (const bool extended : {false, true}) {
        SCOPED_TRACE(to_string(opcode) + " of " + std::to_string(length));
        a.buffer.fill(length);
        b.buffer.clear();
        Send request = prepare(opcode, 1, length).with_flags(length == 40 ? IBV_SEND_INLINE : 0);
        request.wr.imm_data = htobe32(7);
        extended ? post_batch(a.qp, {request}) : a.qp.post(request);
        const ibv_wc sent = a.send_cq.wait();
        ASSERT_TRUE(sent.status == IBV_WC_SUCCESS && sent.opcode == completion_opcode(opcode))
            << sent;

        // A completion says only that the message has left, so wait for the bytes themselves.
        device.wait_until([&] { return holds(b.buffer.bytes(0, length), length); }, "the bytes");
        if (!consumes_receive(opcode)) continue;
        std::vector<ibv_wc> got;
        device.wait_until(
            [&] { return !(got = extended ? poll_batch(b.recv_cq) : b.recv_cq.poll()).empty(); },
            "the receive");
        ASSERT_TRUE(match(got, succeeded(1)));
        EXPECT_EQ(got[0].byte_len, length);
        EXPECT_EQ(got[0].wc_flags & IBV_WC_WITH_IMM ? be32toh(got[0].imm_data) : 0,
                  opcode == IBV_WR_SEND ? 0 : 7U);
      }
    }
  }
}

TEST_F(Uc, WhatNeedsAnAcknowledgementIsRefused) {
  EXPECT_EQ(a.qp.try_post(prepare(IBV_WR_RDMA_READ, 1, 8)), EINVAL);
  EXPECT_EQ(a.qp.try_post(wr::send_with_inv(1, {}, 0)), EINVAL);
  const QpOptions reading{.type = IBV_QPT_UC, .send_ops = IBV_QP_EX_WITH_RDMA_READ};
  EXPECT_EQ(qp_refusal(init_attributes(a.pd.get(), a.send_cq, a.recv_cq, reading)), EOPNOTSUPP);
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(Uc, TheDepthHoldsLapAfterLapWithUnsignaledRequests) {
  const uint32_t depth = a.qp.granted().max_send_wr;
  for (uint64_t lap = 0; lap < 40; ++lap) {
    const Sges sges(lap % 5, a.buffer.sge(0, 300));
    std::vector<Send> chain = repeat(wr::write_with_imm(0, sges, b.buffer.remote(), 0), depth + 1);
    for (Send& request : chain) request = request.signaled(request.wr.wr_id % 8 == 7);
    b.qp.post(repeat(wr::recv(0), depth));
    const Posted posted = a.qp.try_post(chain);
    ASSERT_TRUE(posted.error == ENOMEM && posted.accepted == depth);
    ASSERT_TRUE(yields(a.send_cq, succeeded(7) + succeeded(15)));
    ASSERT_TRUE(yields(b.recv_cq, succeeded(0, depth)));
  }
}

TEST_F(Uc, AMessageWithoutAReceiveIsDroppedAndTheNextArrives) {
  a.qp.post(wr::send(1, {a.buffer.sge(0, 5000)}));
  EXPECT_TRUE(yields(a.send_cq, succeeded(1)));
  settle();
  EXPECT_TRUE(carries_traffic(a, b));
}

TEST_F(Uc, AnErrorFailsItsOwnRequestAndFlushesBothQueues) {
  a.qp.post(wr::recv(9));
  a.qp.post({wr::write(0), wr::write(1).unsignaled(),
             wr::write(2, {b.buffer.sge(0, 8)}, b.buffer.remote()).unsignaled(), wr::write(3)});
  EXPECT_TRUE(yields(a.send_cq, succeeded(0) + failed(2, IBV_WC_LOC_PROT_ERR) + flushed(3)));
  EXPECT_TRUE(yields(a.recv_cq, flushed(9)));
}

TEST_F(Uc, ADrainWakesASleeperAndAResetStartsAfresh) {
  a.qp.move_to(IBV_QPS_ERR);
  a.send_cq.arm();
  a.qp.post(repeat(wr::send(1), 2));
  EXPECT_EQ(wait_cq_event(device, a.channel.get()), a.send_cq.get());
  EXPECT_TRUE(match(a.send_cq.wait(1), flushed(1)));
  a.qp.move_to(IBV_QPS_RESET);
  b.qp.move_to(IBV_QPS_RESET);
  connect(a.qp, b.qp, {.psn = 0xff'ffff});
  EXPECT_TRUE(carries_traffic(a, b));
}

}  // namespace
}  // namespace mana::test
