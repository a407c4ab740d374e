// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Frames as a capture shows them, and the faulty wire.
#include "sim/adapter/frame.h"

#include <algorithm>

#include "tests/adapter/checks.h"

namespace mana::test {
namespace {

sim::Route example_route() {
  sim::Route route{
      Driver::kGid, Driver::kGid, {2, 0, 0, 0, 0, 1}, {2, 0, 0, 0, 0, 2}, 0xc123, 64, 26};
  route.dest_gid[15] = 2;
  return route;
}

std::span<const std::byte> text_payload(std::string_view text) {
  return std::as_bytes(std::span(text));
}

Bytes frame_of(const sim::Packet& packet) {
  std::vector<std::byte> frame;
  sim::serialize_frame(packet, frame);
  const auto* start = reinterpret_cast<const uint8_t*>(frame.data());
  return {start, start + frame.size()};
}

// The PSNs, in the order of their arrival, of 10,000 packets sent a microsecond apart.
std::vector<uint32_t> arrivals(const sim::WireFaults& faults) {
  sim::FaultyWire wire(faults);
  for (uint32_t psn = 0; psn < 10'000; ++psn) wire.send({.psn = psn}, psn * 1us);
  std::vector<uint32_t> psns;
  for (const sim::Packet& packet : wire.receive(1s)) psns.push_back(packet.psn);
  return psns;
}

// Scapy's RoCE layer made these two frames, the ICRC included.
TEST(Frame, WriteWithImmediateAndNakOverIpv4) {
  EXPECT_EQ(frame_of({.route = example_route(),
                      .operation = sim::Operation::kWriteOnlyImmediate,
                      .solicited = true,
                      .ack_request = true,
                      .dest_qp = 0x208,
                      .psn = 0xabcdef,
                      .remote_address = 0x1122'3344'5566'7788,
                      .rkey = 0x2200,
                      .dma_length = 5,
                      .immediate = 0xa1b2c3d4,
                      .payload = text_payload("hello")}),
            hex("020000000002 020000000001 0800 45680048 00004000 4011263b 0a000001 0a000002"
                "c12312b7 00340000 0bb0ffff 00000208 80abcdef 11223344 55667788 00002200"
                "00000005 a1b2c3d4 68656c6c 6f000000 93cd1216"));
  EXPECT_EQ(frame_of({.route = example_route(),
                      .operation = sim::Operation::kAcknowledge,
                      .dest_qp = 0x208,
                      .psn = 5,
                      .syndrome = 0x62,
                      .msn = 7}),
            hex("020000000002 020000000001 0800 45680030 00004000 40112653 0a000001 0a000002"
                "c12312b7 001c0000 1100ffff 00000208 00000005 62000007 062a3b79"));
}

TEST(Frame, DatagramOverIpv6) {
  sim::Route route = example_route();
  route.source_gid = route.dest_gid = {0xfd};
  route.source_gid[15] = 1;
  route.dest_gid[15] = 2;
  EXPECT_EQ(frame_of({.route = route,
                      .transport = sim::Transport::kUd,
                      .dest_qp = 0x30c,
                      .psn = 5,
                      .qkey = 0x1111'1111,
                      .source_qp = 0x208,
                      .payload = text_payload("ping")}),
            hex("020000000002 020000000001 86dd 66800000 00241140 fd000000 00000000 00000000"
                "00000001 fd000000 00000000 00000000 00000002 c12312b7 00240000 6400ffff"
                "0000030c 00000005 11111111 00000208 70696e67 33b0efe3"));
}

TEST(Frame, ParsingReversesSerializingAndRefusesAnyDamage) {
  for (uint32_t variant = 0; variant < 2 * 32; ++variant) {
    sim::Packet packet{example_route(),
                       variant % 3 ? sim::Transport::kRc : sim::Transport::kUd,
                       sim::Operation(variant / 2),
                       true,
                       true,
                       0x208,
                       0xabcdef,
                       1ull << 60,
                       2,
                       3,
                       4,
                       5,
                       6,
                       7,
                       8,
                       text_payload("hello")};
    packet.route.source_gid[0] = variant % 2;  // makes it IPv6
    std::vector<std::byte> frame;
    sim::serialize_frame(packet, frame);
    EXPECT_EQ(frame_of(sim::parse_frame(frame).value_or(sim::Packet{})), frame_of(packet));
    for (size_t size = 0; size < frame.size(); ++size) {
      EXPECT_FALSE(sim::parse_frame(std::vector(frame.data(), frame.data() + size)));
    }
    frame[frame.size() - 8] ^= std::byte{1};
    EXPECT_FALSE(sim::parse_frame(frame));
  }
}

TEST(FaultyWire, EachFaultComesAtItsRateAndASeedReplays) {
  EXPECT_TRUE(std::ranges::is_sorted(arrivals({})));
  EXPECT_NEAR(arrivals({.loss = 0.1}).size(), 9000, 100);
  EXPECT_NEAR(arrivals({.duplication = 0.1}).size(), 11'000, 100);
  EXPECT_TRUE(arrivals({.loss = 1}).empty());

  const std::vector shuffled = arrivals({.reordering = 0.1, .seed = 5});
  EXPECT_EQ(shuffled.size(), 10'000);
  EXPECT_FALSE(std::ranges::is_sorted(shuffled));
  EXPECT_EQ(shuffled, arrivals({.reordering = 0.1, .seed = 5}));
  EXPECT_NE(shuffled, arrivals({.reordering = 0.1, .seed = 6}));
}

TEST(FaultyWire, NothingArrivesBeforeItsDelay) {
  sim::FaultyWire wire({.delay = 3ms});
  wire.send({}, 1ms);
  EXPECT_EQ(wire.next_arrival(), 4ms);
  EXPECT_TRUE(wire.receive(4ms - 1ns).empty());
  EXPECT_EQ(wire.receive(4ms).size(), 1);
  EXPECT_FALSE(wire.next_arrival());
}

}  // namespace
}  // namespace mana::test
