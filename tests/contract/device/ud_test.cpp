// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <endian.h>

#include <cstring>

#include "tests/contract/device/datagram.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {
namespace {

class Ud : public Pair {
 protected:
  Ud() : Pair({.extended_cqs = true}) {}

  void SetUp() override {
    SKIP_BEFORE(kProposed, "lacks the proposed interface for UD");
    reconnect({.send_sges = 2,
               .recv_sges = 2,
               .inline_bytes = 64,
               .type = IBV_QPT_UD,
               .send_ops = IBV_QP_EX_WITH_SEND});
    ah = make_ah(a.pd, b.qp.address().gid);
  }

  Send datagram(uint64_t id, size_t length) const {
    return addressed(wr::send(id, {a.buffer.sge(0, length)}), ah, b.qp);
  }

  // Returns the receive's completion.
  ibv_wc expect_delivery(const Send& request, uint32_t length, bool extended = false) {
    a.buffer.fill(length);
    b.buffer.clear();
    b.qp.post(wr::recv(1, {b.buffer.sge(0, kGrhBytes), b.buffer.sge(100, 8000)}));
    extended ? post_batch(a.qp, {request}) : a.qp.post(request);
    EXPECT_TRUE(yields(a.send_cq, succeeded(request.wr.wr_id)));
    std::vector<ibv_wc> got;
    device.wait_until(
        [&] { return !(got = extended ? poll_batch(b.recv_cq) : b.recv_cq.poll()).empty(); },
        "the receive");
    EXPECT_TRUE(match(got, succeeded(1)));
    EXPECT_TRUE(got[0].byte_len == kGrhBytes + length && got[0].wc_flags == IBV_WC_GRH) << got[0];
    EXPECT_EQ(got[0].src_qp, a.qp.number());
    EXPECT_TRUE(holds(b.buffer.bytes(100, length), length) &&
                is_blank(b.buffer.bytes(100 + length)));
    return got[0];
  }

  // Sends through the first GID of a kind, and answers by what the GRH says.
  void expect_round_trip(bool ipv4) {
    for (uint8_t index = 0; index < device.port_attributes().gid_tbl_len; ++index) {
      const ibv_gid gid = device.gid(1, index);
      const bool is_mapped = gid.global.subnet_prefix == 0 && gid.raw[10] == 0xff;
      if (gid.global.interface_id == 0 || is_mapped != ipv4) continue;

      ah = make_ah(a.pd, gid, {.gid_index = index});
      ibv_wc wc = expect_delivery(datagram(1, 100), 100);
      auto* grh = reinterpret_cast<ibv_grh*>(b.buffer.data());
      const Ah back(
          checked(ibv_create_ah_from_wc(b.pd.get(), &wc, grh, 1), "ibv_create_ah_from_wc"));
      a.qp.post(wr::recv(2, {a.buffer.sge()}));
      b.qp.post(addressed(wr::send(3), back, a.qp));
      EXPECT_TRUE(yields(b.send_cq, succeeded(3)));
      EXPECT_TRUE(yields(a.recv_cq, succeeded(2)));
      // The source address: in an IPv4 header at the GRH's end, or in an IPv6 header.
      EXPECT_EQ(ipv4 ? std::memcmp(a.buffer.data() + 32, gid.raw + 12, 4)
                     : std::memcmp(a.buffer.data() + 8, gid.raw, 16),
                0);
      return;
    }
    GTEST_SKIP() << "the port has no such address";
  }

  Ah ah;
};

TEST_F(Ud, ADatagramArrivesBehindAGrhThroughBothInterfaces) {
  const uint32_t mtu = 128U << device.port_attributes().active_mtu;
  for (const bool extended : {false, true}) {
    for (const uint32_t length : {0U, 1U, 1000U, mtu})
      expect_delivery(datagram(5, length), length, extended);
    expect_delivery(datagram(6, 64).inlined(), 64, extended);
    Send gathered = datagram(7, 30);
    gathered.sges.push_back(a.buffer.sge(30, 70));
    expect_delivery(gathered, 100, extended);
  }
}

TEST_F(Ud, AnImmediateArrivesBitForBit) {
  b.qp.post(wr::recv(1, {b.buffer.sge()}));
  a.qp.post(addressed(wr::send_with_imm(2, {}, htobe32(0x01020304)), ah, b.qp));
  const ibv_wc wc = b.recv_cq.wait();
  EXPECT_EQ(wc.wc_flags, unsigned{IBV_WC_GRH | IBV_WC_WITH_IMM});
  EXPECT_EQ(be32toh(wc.imm_data), 0x01020304U);
}

TEST_F(Ud, TheGrhLeadsBackToTheSenderOverIpv4) {
  expect_round_trip(true);
}

TEST_F(Ud, TheGrhLeadsBackToTheSenderOverIpv6) {
  expect_round_trip(false);
}

TEST_F(Ud, ADatagramWithTheWrongKeyOrWithoutAReceiveIsDropped) {
  a.qp.post(datagram(0, 10));
  settle();
  b.qp.post(wr::recv(1, {b.buffer.sge()}));
  a.qp.post({addressed(datagram(1, 20), ah, b.qp, Path{}.qkey + 1), datagram(2, 30)});
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, 3)));
  EXPECT_EQ(b.recv_cq.wait().byte_len, kGrhBytes + 30);
}

TEST_F(Ud, WhatIsNoDatagramIsEinval) {
  for (const auto opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND_WITH_INV})
    EXPECT_EQ(a.qp.try_post(addressed(wr::any(opcode, 1), ah, b.qp)), EINVAL) << to_string(opcode);
  EXPECT_EQ(a.qp.try_post(addressed(wr::send(1), nullptr, b.qp)), EINVAL);
  EXPECT_EQ(a.qp.try_post(datagram(1, 4097)), EINVAL);
  EXPECT_EQ(a.qp.try_post(addressed(wr::send(1, Sges(3, a.buffer.sge(0, 1))), ah, b.qp)), EINVAL);
  expect_delivery(datagram(1, 10), 10);
}

TEST_F(Ud, AnAddressHandleNeedsAGrhAndASourceAddress) {
  const auto refusal_of = [&](ibv_ah_attr route) {
    return refusal<ibv_destroy_ah>(ibv_create_ah(a.pd.get(), &route));
  };
  EXPECT_EQ(refusal_of({.port_num = 1}), EINVAL);
  EXPECT_EQ(refusal_of(route_to(b.qp.address().gid, {.gid_index = 200})), EINVAL);
  EXPECT_EQ(refusal_of(route_to(b.qp.address().gid, {.port = 9})), EINVAL);
}

TEST_F(Ud, EachOfAThousandAddressHandlesWorks) {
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

TEST_F(Ud, TheDepthHoldsAndErrFlushes) {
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

}  // namespace
}  // namespace mana::test
