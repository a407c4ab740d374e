// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <endian.h>

#include "tests/contract/device/ud_fixture.h"
#include "tests/support/fixture/child.h"

namespace mana::test {
namespace {

TEST_F(Ud, V120_ADatagramArrivesBehindAGrhThroughBothInterfaces) {
  const uint32_t mtu = 128U << device.port_attributes().active_mtu;
  for (const bool extended : {false, true}) {
    for (const uint32_t length : {0U, 1U, 1000U, mtu})
      expect_delivery(datagram(5, length), length, extended);
    expect_delivery(datagram(6, 128).inlined(), 128, extended);  // UCX needs more than it asks for
    Send gathered = datagram(7, 30);
    gathered.sges.push_back(a.buffer.sge(30, 70));
    expect_delivery(gathered, 100, extended);
  }
}

TEST_F(Ud, V120_AnImmediateArrivesBitForBit) {
  b.qp.post(wr::recv(1, {b.buffer.sge()}));
  a.qp.post(addressed(wr::send_with_imm(2, {}, htobe32(0x01020304)), ah, b.qp));
  const ibv_wc wc = b.recv_cq.wait();
  EXPECT_EQ(wc.wc_flags, unsigned{IBV_WC_GRH | IBV_WC_WITH_IMM});
  EXPECT_EQ(be32toh(wc.imm_data), 0x01020304U);
}

TEST_F(Ud, V121_TheGrhLeadsBackToTheSenderOverIpv4) {
  expect_round_trip(true);
}

TEST_F(Ud, V121_TheGrhLeadsBackToTheSenderOverIpv6) {
  expect_round_trip(false);
}

TEST_F(Ud, V122_ADatagramWithTheWrongKeyOrWithoutAReceiveIsDropped) {
  a.qp.post(datagram(0, 10));
  settle_datagrams();
  b.qp.post(wr::recv(1, {b.buffer.sge()}));
  a.qp.post({addressed(datagram(1, 20), ah, b.qp, Path{}.qkey + 1), datagram(2, 30)});
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, 3)));
  EXPECT_EQ(b.recv_cq.wait().byte_len, kGrhBytes + 30);
}

TEST_F(Ud, V123_WhatIsNoDatagramIsEinval) {
  for (const auto opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND_WITH_INV})
    EXPECT_EQ(a.qp.try_post(addressed(wr::any(opcode, 1), ah, b.qp)), EINVAL) << to_string(opcode);
  EXPECT_EQ(a.qp.try_post(addressed(wr::send(1), nullptr, b.qp)), EINVAL);
  EXPECT_EQ(a.qp.try_post(datagram(1, 4097)), EINVAL);
  EXPECT_EQ(a.qp.try_post(addressed(wr::send(1, Sges(3, a.buffer.sge(0, 1))), ah, b.qp)), EINVAL);
  expect_delivery(datagram(1, 10), 10);
}

TEST_F(Ud, V124_AnAddressHandleNeedsAGrhAndASourceAddress) {
  const auto refusal_of = [&](ibv_ah_attr route) {
    return refusal<ibv_destroy_ah>(ibv_create_ah(a.pd.get(), &route));
  };
  EXPECT_EQ(refusal_of({.port_num = 1}), EINVAL);
  EXPECT_EQ(refusal_of(route_to(b.qp.address().gid, {.gid_index = 200})), EINVAL);
  EXPECT_EQ(refusal_of(route_to(b.qp.address().gid, {.port = 9})), EINVAL);
  EXPECT_EQ(refusal_of(route_to({}, {})), EINVAL);
}

TEST_F(Ud, V124_EachOfAThousandAddressHandlesWorks) {
  std::vector<Ah> handles(1000);
  const ibv_gid gid = b.qp.address().gid;
  for (Ah& handle : handles) handle = make_ah(a.pd, gid);
  for (size_t i = 0; i < handles.size(); i += 2) handles[i] = make_ah(a.pd, gid);
  for (const Ah& handle : handles) {
    b.qp.post(wr::recv(1, {b.buffer.sge()}));
    a.qp.post(addressed(wr::send(2), handle, b.qp));
    ASSERT_TRUE(yields(a.send_cq, succeeded(2)) && yields(b.recv_cq, succeeded(1)));
  }
}

TEST_F(Ud, V125_TheDepthHoldsAndErrFlushes) {
  const uint32_t depth = a.qp.granted().max_send_wr;
  for (int lap = 0; lap < 10; ++lap) {
    std::vector<Send> chain = repeat(datagram(0, 8).unsignaled(), depth + 1);
    chain[depth - 1] = chain[depth - 1].signaled(true);
    const Posted posted = a.qp.try_post(chain);
    ASSERT_TRUE(posted.error == ENOMEM && posted.accepted == depth);
    ASSERT_TRUE(yields(a.send_cq, succeeded(depth - 1)));
  }
  a.qp.post(wr::recv(1));
  a.qp.move_to(IBV_QPS_ERR);
  a.qp.post(datagram(2, 8));
  EXPECT_TRUE(yields(a.recv_cq, flushed(1)));
  EXPECT_TRUE(yields(a.send_cq, flushed(2)));
}

TEST_F(Ud, V120_AnotherProcessGetsADatagramAndAnswers) {
  Child child([](const Line& line) {
    const Device own;
    const Endpoint end(own, Role::kResponder, {.qp = kOptions});
    end.qp.connect_to({});
    end.qp.post(wr::recv(1, {end.buffer.sge()}));
    line.say(end.qp.number());
    ibv_wc wc = end.recv_cq.wait();
    auto* grh = reinterpret_cast<ibv_grh*>(end.buffer.data());
    const Ah back(checked(ibv_create_ah_from_wc(end.pd.get(), &wc, grh, 1), "the way back"));
    Send echo = wr::send(2, {end.buffer.sge(kGrhBytes, wc.byte_len - kGrhBytes)});
    echo.wr.wr.ud = {back.get(), wc.src_qp, Path{}.qkey};
    end.qp.post(echo);
    line.hear<bool>();
  });
  Send request = datagram(1, 500);
  request.wr.wr.ud.remote_qpn = child.hear<uint32_t>();
  fill(a.buffer.bytes(0, 500), 7);
  a.qp.post(wr::recv(2, {a.buffer.sge(1000, 1000)}));
  a.qp.post(request);
  EXPECT_TRUE(yields(a.recv_cq, succeeded(2)));
  EXPECT_TRUE(holds(a.buffer.bytes(1000 + kGrhBytes, 500), 7));
  child.say(true);
  EXPECT_TRUE(child.succeeded());
}

// It makes no RC connection, and so also runs in a VM without Guest RDMA.
TEST(UdAlone, V120_AQpHearsItself) {
  const Device device;
  const Endpoint end(device, Role::kRequester, {.qp = {.type = IBV_QPT_UD}});
  end.qp.connect_to({});
  const Ah ah = make_ah(end.pd, end.qp.address().gid);
  end.qp.post(wr::recv(1, {end.buffer.sge()}));
  end.qp.post(addressed(wr::send(2), ah, end.qp));
  EXPECT_TRUE(yields(end.send_cq, succeeded(2)) && yields(end.recv_cq, succeeded(1)));
}

TEST_F(Ud, V121_TheServiceLevelIsRightForAGrhInPiecesAndAfterAReset) {
  reconnect({.recv_sges = 4, .type = IBV_QPT_UD});
  const uint8_t level = b.qp.address().gid.raw[10] == 0xff ? 2 : 0;
  for (uint32_t round = 0; round < 200; ++round) {
    if (round == 7) {
      b.qp.move_to(IBV_QPS_RESET);
      b.qp.connect_to({});
    }
    b.buffer.clear();
    Sges pieces;
    for (size_t piece = 0; piece < round % 4; ++piece)
      pieces.push_back(b.buffer.sge(100 * piece, 11));
    pieces.push_back(b.buffer.sge(1000 + 64 * round, 64));
    b.qp.post(wr::recv(round, pieces));
    a.qp.post(datagram(round, 1));
    ASSERT_TRUE(yields(a.send_cq, succeeded(round)));
    ASSERT_EQ(b.recv_cq.wait().sl, level) << round;
  }
}

TEST_F(Ud, V122_AKeyWithItsTopBitStandsForTheSendersOwn) {
  expect_delivery(addressed(datagram(1, 10), ah, b.qp, 0x8000'0000), 10);
}

TEST_F(Ud, V122_NothingArrivesBeforeRtr) {
  b.qp.move_to(IBV_QPS_RESET);
  EXPECT_EQ(b.qp.try_post(wr::recv(1)), EINVAL);
  b.qp.modify(to_init({}, IBV_QPT_UD));
  b.qp.post(wr::recv(1, {b.buffer.sge()}));
  a.qp.post(datagram(1, 10));
  settle_datagrams();
  b.qp.modify(to_rtr({}, {}, IBV_QPT_UD));
  EXPECT_EQ(b.qp.try_post(addressed(wr::send(1), ah, a.qp)), EINVAL);
  a.qp.post(datagram(2, 20));
  EXPECT_EQ(b.recv_cq.wait().byte_len, kGrhBytes + 20);
}

TEST_F(Ud, V123_ABatchWithAMistakeSendsNothing) {
  b.qp.post(wr::recv(1, {b.buffer.sge()}));
  for (const Send& mistake :
       {datagram(2, 129).inlined(), datagram(2, 4097), addressed(wr::send(2), nullptr, b.qp),
        addressed(wr::send(2, Sges(3, a.buffer.sge(0, 1))), ah, b.qp)}) {
    EXPECT_EQ(try_post_batch(a.qp, {datagram(1, 10), mistake, datagram(3, 10)}), EINVAL);
  }
  EXPECT_EQ(try_post_batch(a.qp, repeat(datagram(0, 10), a.qp.granted().max_send_wr + 1)), ENOMEM);
  post_batch(a.qp, {addressed(wr::send_with_imm(4, {}, htobe32(5)), ah, b.qp)});
  EXPECT_TRUE(yields(a.send_cq, succeeded(4)));
  const ibv_wc wc = b.recv_cq.wait();
  EXPECT_TRUE(wc.byte_len == kGrhBytes && be32toh(wc.imm_data) == 5) << wc;
}

// The first two shapes are UCX's and PSM3's.
TEST_F(Ud, V125_QueuesMayBeDeeperThanTheDeviceReports) {
  for (const auto& [sends, receives] : {std::pair{256U, 4096U}, {4081, 4095}, {8192, 8192}}) {
    reconnect({sends, receives, 6, 1, 64, false, IBV_QPT_UD});
    const Posted posted = b.qp.try_post(repeat(wr::recv(0, {b.buffer.sge()}), receives + 1));
    ASSERT_TRUE(posted.error == ENOMEM && posted.accepted == receives);
    // Bursts are short, so that no buffer on the way overflows.
    constexpr uint32_t kBurst = 64;
    uint32_t sent = 0;
    for (; sent + kBurst < sends && sent + kBurst < receives; sent += kBurst) {
      a.qp.post(repeat(datagram(sent, 8), kBurst));
      ASSERT_TRUE(yields(b.recv_cq, succeeded(sent, kBurst)));
    }
    EXPECT_TRUE(yields(a.send_cq, succeeded(0, sent)));
    b.qp.move_to(IBV_QPS_ERR);
    EXPECT_TRUE(yields(b.recv_cq, flushed(sent, receives - sent)));
  }
  const QpOptions too_deep{.recv_depth = 1 << 20, .type = IBV_QPT_UD};
  EXPECT_EQ(qp_refusal(init_attributes(a.pd.get(), a.send_cq, a.recv_cq, too_deep)), EINVAL);
}

TEST_F(Ud, V126_SendsReceivesAndFlushesWakeAnArmedCq) {
  b.qp.post(repeat(wr::recv(1, {b.buffer.sge()}), 2));
  a.send_cq.arm();
  b.recv_cq.arm();
  a.qp.post(datagram(5, 10));
  EXPECT_EQ(wait_cq_event(device, a.channel.get()), a.send_cq.get());
  EXPECT_EQ(wait_cq_event(device, b.channel.get()), b.recv_cq.get());
  EXPECT_TRUE(yields(a.send_cq, succeeded(5)) && yields(b.recv_cq, succeeded(1)));
  b.recv_cq.arm();
  b.qp.move_to(IBV_QPS_ERR);
  EXPECT_EQ(wait_cq_event(device, b.channel.get()), b.recv_cq.get());
  EXPECT_TRUE(yields(b.recv_cq, flushed(2)));
}

TEST_F(Ud, V127_ASendFromAnotherPdsMemoryStopsTheQp) {
  a.qp.post(wr::recv(9));
  a.qp.post({datagram(1, 10), addressed(wr::send(2, {b.buffer.sge(0, 10)}), ah, b.qp).unsignaled(),
             datagram(3, 10)});
  EXPECT_TRUE(yields(a.send_cq, succeeded(1) + Outcomes{{2, IBV_WC_LOC_PROT_ERR}} + flushed(3)));
  EXPECT_EQ(a.qp.state(), IBV_QPS_ERR);
  EXPECT_TRUE(yields(a.recv_cq, flushed(9)));
}

TEST_F(Ud, V127_AReceiveThatCannotTakeItsDatagramStopsTheQp) {
  const Buffer read_only(b.pd.get(), kPageBytes, 0);
  const std::pair<ibv_sge, ibv_wc_status> cases[] = {
      {b.buffer.sge(0, kGrhBytes + 9), IBV_WC_LOC_LEN_ERR},
      {read_only.sge(), IBV_WC_LOC_PROT_ERR},
      {a.buffer.sge(), IBV_WC_LOC_PROT_ERR}};
  for (const auto& [sge, status] : cases) {
    reconnect(kOptions);
    b.qp.post({wr::recv(1, {sge}), wr::recv(2, {b.buffer.sge()})});
    a.qp.post(datagram(1, 10));
    EXPECT_TRUE(yields(b.recv_cq, Outcomes{{1, status}} + flushed(2)));
    EXPECT_EQ(b.qp.state(), IBV_QPS_ERR);
    EXPECT_TRUE(read_only.is_blank() && a.buffer.is_blank());
  }
}

TEST_F(Ud, V128_ResetAndDestroyDropWhatWasNotPolled) {
  const auto leave_work_behind = [&] {
    b.qp.post(repeat(wr::recv(7, {b.buffer.sge()}), 3));
    a.qp.post({datagram(7, 10), datagram(8, 10).unsignaled()});
    settle_datagrams();
  };
  leave_work_behind();
  for (const Qp* qp : {&a.qp, &b.qp}) qp->move_to(IBV_QPS_RESET);
  EXPECT_TRUE(is_empty(a.send_cq) && is_empty(b.recv_cq));
  connect(a.qp, b.qp);
  EXPECT_EQ(b.qp.query().qkey, Path{}.qkey);
  expect_delivery(datagram(1, 10), 10);

  leave_work_behind();
  EXPECT_EQ(ibv_destroy_cq(b.recv_cq), EBUSY);
  a.qp.destroy();
  b.qp.destroy();
  EXPECT_TRUE(is_empty(a.send_cq) && is_empty(b.recv_cq));
}

}  // namespace
}  // namespace mana::test
