// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Literal bytes of the legacy format, as Microsoft's provider writes them. They share no definition
// with the provider or the adapter model.
#include "tests/scripted/literal.h"

namespace mana::test {
namespace {

// One QP's story: a SEND whose PSNs wrap, a WRITE that straddles the ring's end, and a READ.
class LegacyExample : public testing::Test {
 protected:
  static constexpr uint32_t kStartPsn = 0xff'fffe;
  static constexpr uint32_t kDepth = 14;

  void post_send() { s_.qp.post(wr::send(1, {kSgeA})); }
  void post_write() {
    s_.qp.post(wr::write_with_imm(2, {kSgeB}, kRemote, kImmediate).unsignaled());
  }
  void post_read() { s_.qp.post(wr::read(3, {kSgeA}, kRemote).fenced()); }
  std::string rollback_area() const { return hex(s_.qp.rings.rollback, 16); }

  // The story starts at unit 125 of the ring with the first SSN, and verbs have one way to get
  // there: 2^24 requests of eight units, 125 of them one unit longer, take PSN, SSN and the ring's
  // position once round their circles.
  void go_round_to_unit_125() {
    std::vector<Send> list(kDepth, wr::send(0, Sges(15, kSgeB)).unsignaled());
    link(list);
    s_.rig.mute_doorbells(true);
    for (uint32_t posted = 0; posted < 1 << 24;) {
      const uint32_t count = std::min(kDepth, (1 << 24) - posted);
      for (uint32_t i = kDepth - count; i < kDepth; ++i)
        list[i].wr.num_sge = posted++ < 125 ? 15 : 14;
      ibv_send_wr* refused = nullptr;
      check(ibv_post_send(s_.qp, &list[kDepth - count].wr, &refused), "ibv_post_send");
      s_.qp.acknowledge(kStartPsn + posted - 1);
      ibv_wc wc;
      check(ibv_poll_cq(s_.cq, 1, &wc), "ibv_poll_cq");
    }
    pass_cqes_until_the_first_lap_starts();
  }

  void go_to_receive_unit_130() {
    for (uint32_t unit = 0; unit < 130; ++unit) {
      s_.qp.post(receive(0));
      s_.qp.deliver(32 * unit);
      s_.cq.poll();
    }
    pass_cqes_until_the_first_lap_starts();
  }

  // The depths give the CQ the 64 entries of the story.
  Script s_{Format::kLegacy,
            {.send_depth = kDepth, .recv_depth = 4, .send_sges = 15, .recv_sges = 2},
            kStartPsn};

 private:
  void pass_cqes_until_the_first_lap_starts() {
    while (s_.cq.ring.produced() != s_.cq.ring.entries()) {
      s_.cq.ring.push({});
      s_.cq.poll();
    }
    s_.rig.mute_doorbells(false);
    s_.rig.take_doorbells();
  }
};

TEST_F(LegacyExample, ReachingRtsArmsTheFirstPsn) {
  s_.qp.move_to(IBV_QPS_RESET);
  s_.qp.connect_to(s_.qp.address(), {.psn = kStartPsn});
  EXPECT_EQ(s_.rig.take_doorbells(), (Bells{{0x408, 0x00ff'fffe'0100'0209}}));
}

TEST_F(LegacyExample, SendWriteAcrossTheRingsEndReadAndTheirProgress) {
  const QpRings& rings = s_.qp.rings;
  ASSERT_EQ(rings.send.size_bytes, 4096u);
  go_round_to_unit_125();

  post_send();
  EXPECT_EQ(hex(rings.send, 0xfa0, 64),
            "01000000 02060044 42feffff 01000000 00000000 00000000 00000000 00000000 "
            "00100000 007f0000 00110000 c4090000 00000000 00000000 00000000 00000000");
  EXPECT_EQ(rollback_area(), "524c424b 10000000 7d000000 7d000000");
  EXPECT_EQ(s_.rig.take_doorbells(), (Bells{{0x000, 0x0000'0fe0'0000'0104}}));

  post_write();
  EXPECT_EQ(hex(rings.send, 0xfe0, 64),
            "00000000 01070044 06010000 02000000 44332211 88776655 00220000 10000000 "
            "d4c3b2a1 00000000 00000000 00000000 00200000 007f0000 00110000 10000000");
  EXPECT_EQ(rollback_area(), "524c424b 10000000 7d000000 7f000000");
  EXPECT_EQ(s_.rig.take_doorbells(), (Bells{{0x000, 0x0000'1020'0000'0104}}));

  post_read();
  EXPECT_EQ(hex(rings.read, 0, 32),
            "00000000 01020040 02000000 00000000 00100000 007f0000 00110000 c4090000");
  EXPECT_EQ(hex(rings.send, 0x20, 64),
            "01000000 02060004 67020000 03000000 44332211 88776655 00220000 c4090000 "
            "01000000 00000000 00000000 00000000 00000000 00000000 00000000 00000000");
  EXPECT_EQ(rollback_area(), "524c424b 10000000 7d000000 81000000");
  EXPECT_EQ(s_.rig.take_doorbells(),
            (Bells{{0x400, 0x0000'0020'0100'0209}, {0x000, 0x0000'1060'0000'0104}}));

  push_literal(s_.cq.ring, "07000000 0200001f 01000000", "09020020");
  const std::vector<ibv_wc> wc = s_.cq.poll();
  ASSERT_EQ(describe(wc), "1 ok");
  EXPECT_EQ(wc[0].opcode, IBV_WC_SEND);
  EXPECT_EQ(rollback_area(), "524c424b 10000000 81000000 81000000");
  EXPECT_EQ(s_.rig.take_doorbells(), (Bells{{0x408, 0x0000'0004'0100'0209}}));
}

TEST_F(LegacyExample, ReceiveItsCqeAndArmingTheCq) {
  go_to_receive_unit_130();
  post_send();
  post_write();
  push_literal(s_.cq.ring, "07000000 0200001f 01000000", "09020020");
  EXPECT_EQ(s_.cq.take(), "1 ok");
  s_.rig.take_doorbells();

  s_.qp.post(wr::recv(9, {kSgeA, kSgeB}));
  EXPECT_EQ(hex(s_.qp.rings.recv, 0x40, 64),
            "00000000 02020000 00000000 00000000 00100000 007f0000 00110000 c4090000 "
            "00200000 007f0000 00110000 10000000 00000000 00000000 00000000 00000000");
  EXPECT_EQ(s_.rig.take_doorbells(), (Bells{{0x400, 0x0000'1080'0100'0208}}));

  push_literal(s_.cq.ring, "04000000 64000000 50000000 d4c3b2a1 40100000", "08020020");
  const std::vector<ibv_wc> wc = s_.cq.poll();
  ASSERT_EQ(describe(wc), "9 ok");
  EXPECT_EQ((std::vector<uint32_t>{wc[0].opcode, wc[0].byte_len, wc[0].wc_flags, wc[0].imm_data}),
            (std::vector<uint32_t>{IBV_WC_RECV, 100, IBV_WC_WITH_IMM, kImmediate}));
  s_.cq.arm();
  EXPECT_EQ(s_.rig.take_doorbells(), (Bells{{0x800, 0x8000'0042'0000'0031}}));
}

TEST_F(LegacyExample, RemoteAccessErrorAtTheWrite) {
  post_send();
  post_write();
  post_read();
  push_literal(s_.cq.ring, "22620100 01000062 01000000", "09020020");
  const std::vector<ibv_wc> wc = s_.cq.poll();
  ASSERT_EQ(describe(wc), "1 ok, 2 remote access error, 3 flushed");
  EXPECT_EQ(wc[1].vendor_err, 0x162u);
  EXPECT_EQ(wc[2].vendor_err, 0xfffu);
}

}  // namespace
}  // namespace mana::test
