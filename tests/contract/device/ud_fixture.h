// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstring>

#include "tests/contract/device/datagram.h"
#include "tests/support/fixture/pair.h"

namespace mana::test {

// Two UD QPs, of the adapter's or in software, and a handle that leads from `a` to `b`.
class Ud : public Pair {
 protected:
  Ud() : Pair({.notified = true, .extended_cqs = true}) {}

  static constexpr QpOptions kOptions{
      .send_sges = 2,
      .recv_sges = 2,
      .inline_bytes = 64,
      .type = IBV_QPT_UD,
      .send_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM};

  void SetUp() override {
    reconnect(kOptions);
    ah = make_ah(a.pd, b.qp.address().gid);
  }

  // Lets all datagrams arrive that have been sent. Unlike settle(), it takes their way.
  void settle_datagrams() const {
    const Cq cq(device, 2);
    const Qp witness = a.make_qp(cq, cq, kOptions);
    witness.connect_to({});
    for (int round = 0; round < 3; ++round) {
      witness.post(wr::recv(0, {a.buffer.sge(Endpoint::kBufferBytes - kGrhBytes, kGrhBytes)}));
      witness.post(addressed(wr::send(0), ah, witness));
      ASSERT_TRUE(yields(cq, succeeded(0) + succeeded(0)));
    }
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
      EXPECT_EQ(wc.sl, ipv4 ? 2 : 0);
      auto* grh = reinterpret_cast<ibv_grh*>(b.buffer.data());
      const Ah back(
          checked(ibv_create_ah_from_wc(b.pd.get(), &wc, grh, 1), "ibv_create_ah_from_wc"));
      a.qp.post(wr::recv(2, {a.buffer.sge()}));
      b.qp.post(addressed(wr::send(3), back, a.qp));
      EXPECT_TRUE(yields(b.send_cq, succeeded(3)));
      EXPECT_TRUE(yields(a.recv_cq, succeeded(2)));
      // UCX looks for its own address in the GRH's last bytes.
      const size_t address_bytes = ipv4 ? 4 : 16;
      EXPECT_EQ(std::memcmp(a.buffer.data() + kGrhBytes - address_bytes,
                            std::end(gid.raw) - address_bytes, address_bytes),
                0);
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

}  // namespace mana::test
