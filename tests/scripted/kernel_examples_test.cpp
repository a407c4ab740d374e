// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Literal bytes for the formats that only Linux's own QPs have used so far, taken from the kernel's
// structure layouts. They share no definition with the provider or the adapter model.
#include <infiniband/manadv.h>

#include <algorithm>

#include "tests/scripted/literal.h"

namespace mana::test {
namespace {

const uint8_t* address_at(const WorkRing& ring, uint32_t position) {
  return reinterpret_cast<const uint8_t*>(
      gdma::word_pair(ring.word(position), ring.word(position + 4)));
}

RigOptions example_machine() {
  RigOptions options = played(sim::Profile::kProposed);
  options.adapter = default_adapter(options.profile);
  // The FMR's key follows those of its pages and of its page table.
  options.adapter->numbering.first_key_index = 0x31;
  return options;
}

// One QP's story: a WRITE, a registration and a READ into it, and an invalidation.
class ExtendedExample : public testing::Test {
 protected:
  void post_write() {
    s_.qp.post(wr::write_with_imm(1, {kSgeA, kSgeB}, kRemote, kImmediate).unsignaled());
  }

  void post_registration_and_read() {
    const manadv_fmr_range ranges[]{{pages_.mr(), pages_.data() + 0x200, 0xe00},
                                    {pages_.mr(), pages_.data() + 0x1000, 0xa00}};
    check(manadv_map_fmr(fmr_.get(), ranges, 2, 0x1000'0200,
                         IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
          "manadv_map_fmr");
    Send registration{{.wr_id = 2}};
    manadv_set_reg_fmr_wr(&registration.wr, fmr_.get());
    s_.rig.take_doorbells();
    s_.qp.post({registration, wr::read(3, {{0x1000'0200, 2500, fmr_->lkey}}, kRemote)});
  }

  void TearDown() override { s_.qp.destroy(); }

  Script s_{example_machine(), {.send_sges = 2}, 0x100};
  Buffer pages_{s_.pd.get(), 2 * kPageBytes};
  Owned<manadv_fmr, manadv_free_fmr> fmr_{checked(manadv_alloc_fmr(s_.pd.get(), 16), "an FMR")};
};

TEST_F(ExtendedExample, WriteWithImmediate) {
  post_write();
  EXPECT_EQ(hex(s_.qp.rings.send, 0, 128),
            "23000000 05070044 06000100 01000000 44332211 88776655 00220000 d4090000 "
            "d4c3b2a1 00000000 00000000 00000000 00100000 007f0000 00110000 c4090000 "
            "00200000 007f0000 00110000 10000000 00000000 00000000 00000000 00000000 "
            "00000000 00000000 00000000 00000000 00000000 00000000 00000000 00000000");
  EXPECT_EQ(s_.rig.take_doorbells(), (Bells{{0x000, 0x0000'0080'0000'0104}}));
}

TEST_F(ExtendedExample, RegistrationThenReadIntoIt) {
  post_write();
  post_registration_and_read();
  const QpRings& rings = s_.qp.rings;

  // The provider chooses where the payload lies, and the kernel the key for it.
  EXPECT_EQ(hex(rings.mmq, 0, 48),
            "20000000 010f0000 0a010000 02000000 01330000 00000000 00000000 00000000 "
            "00000000 03010000 00000000 00000000");
  EXPECT_EQ(hex(rings.mmq, 60, 4), "80000000");
  const uint8_t* payload = address_at(rings.mmq, 48);
  EXPECT_EQ(hex(payload, 16), "01100080 00000000 01500080 00000000");
  EXPECT_EQ(hex(payload + 64, 64),
            "00000000 0000cb02 00000000 00000000 00020010 00000000 00180000 00000000 "
            "00000000 00000000 00000000 00000000 00000000 00000000 00000000 00000000");

  EXPECT_EQ(hex(rings.read, 0, 32),
            "00000000 01020040 03010000 02000000 00020010 00000000 01330000 c4090000");
  EXPECT_EQ(hex(rings.send, 0x80, 64),
            "24000000 05370004 67030100 02000000 44332211 88776655 00220000 c4090000 "
            "01000000 02000000 00000000 00000000 01000000 00000000 00000000 00000000");
  EXPECT_EQ(s_.rig.take_doorbells(), (Bells{{0x400, 0x0000'0020'0000'0209},
                                            {0x000, 0x0000'0040'0000'0106},
                                            {0x000, 0x0000'0100'0000'0104}}));
}

TEST_F(ExtendedExample, FencedInvalidationWhoseCqeRetiresEverything) {
  post_write();
  post_registration_and_read();
  s_.rig.take_doorbells();
  s_.qp.post(wr::local_inv(4, 0x3301).fenced());
  EXPECT_EQ(hex(s_.qp.rings.mmq, 0x40, 64),
            "20000000 01670000 4c020000 03000000 01330000 00000000 00000000 00000000 "
            "00000000 06010000 00000000 00000000 01000000 00000000 00000000 00000000");
  EXPECT_EQ(s_.rig.take_doorbells(), (Bells{{0x000, 0x0000'0080'0000'0106}}));

  push_literal(s_.cq.ring, "08000000 05010000 02000000", "06010021");
  const std::vector<ibv_wc> wc = s_.cq.poll();
  ASSERT_EQ(describe(wc), "3 ok, 4 ok");
  EXPECT_EQ(wc[0].opcode, IBV_WC_RDMA_READ);
  EXPECT_EQ(wc[1].opcode, IBV_WC_LOCAL_INV);
  EXPECT_EQ(s_.doorbells(), "");
}

constexpr sim::IpAddress ipv4(uint8_t last) {
  return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 10, 0, 0, last};
}

TEST(DatagramExample, SendWithItsAddressVector) {
  RigOptions options = example_machine();
  options.adapter->numbering.first_send_queue = 0x110;
  options.interfaces = {{.name = "eth0", .index = 2, .addresses = {ipv4(1), ipv4(2)}}};
  Script s(options, {.send_sges = 1, .type = IBV_QPT_UD}, 4);

  uint8_t source = 0;
  while (s.device.gid(1, source).raw[12] != 10) ++source;
  ibv_ah_attr route = route_to(s.device.gid(1, source + 1), {.gid_index = source});
  route.grh.flow_label = 0x123;
  route.grh.traffic_class = 26 << 2;
  const Owned<ibv_ah, ibv_destroy_ah> ah(checked(ibv_create_ah(s.pd.get(), &route), "an AH"));
  std::vector<std::byte> mac = s.rig.commands().back().driver_response;
  std::reverse(mac.begin(), mac.begin() + 6);

  Send send = wr::send(1, {kSgeB});
  send.wr.wr.ud = {ah.get(), 0x30c, 0x1111'1111};
  s.qp.post(send.unsignaled());
  s.rig.take_doorbells();
  s.qp.post(send);

  // The provider chooses where the vector lies, and the kernel the key for it and the MAC.
  const WorkRing& ring = s.qp.rings.send;
  EXPECT_EQ(hex(ring, 0x40, 32),
            "00000000 020e0004 40050000 0c030000 11111111 00000000 00000000 00000000");
  EXPECT_EQ(hex(ring, 0x6c, 20), "30000000 00200000 007f0000 00110000 10000000");
  EXPECT_EQ(hex(address_at(ring, 0x60), 48),
            "00000000 00000000 0000ffff 0200000a " + hex(mac.data(), 6) +
                "23c1 00000000 00000000 00000000 0100000a 4000a001 00000000");
  EXPECT_EQ(s.rig.take_doorbells(), (Bells{{0x000, 0x0000'0080'0000'0110}}));

  push_literal(s.cq.ring, "01000000 40000000", "10010021");
  const std::vector<ibv_wc> wc = s.cq.poll();
  ASSERT_EQ(describe(wc), "1 ok");
  EXPECT_EQ(wc[0].opcode, IBV_WC_SEND);
}

}  // namespace
}  // namespace mana::test
