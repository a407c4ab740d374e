// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Frames between vports, and what the device does to them on the way.
#include "sim/pci/network/offload.h"
#include "tests/pci/refused.h"

namespace mana::test {
namespace {

std::vector<Bytes> offloaded(const Bytes& frame, const pci::Offloads& offloads) {
  std::vector<Bytes> frames;
  const std::span bytes = std::as_bytes(std::span(frame));
  pci::apply_offloads({bytes.begin(), bytes.end()}, offloads, [&](const pci::Frame& out) {
    const auto* start = reinterpret_cast<const uint8_t*>(out.data());
    frames.emplace_back(start, start + out.size());
  });
  return frames;
}

Bytes ethernet(const std::string& rest) {
  return hex("020000000201 020000000101" + rest);
}

constexpr const char* kTcpHeaders =
    "0800 45000000 00004000 40060000 c0000201 c0000202 04d2162e 00000000 00000001 50101000 "
    "00000000";

// The checksums were worked out apart from the model, by the algorithm of RFC 1071.
TEST(PciOffload, TcpOverIpv4IsCutIntoSegments) {
  const Bytes frame = ethernet(
      "0800 45000000 ffff4000 40060000 c0000201 c0000202"
      "04d2162e fffffffc 00000001 50991000 12340000 0102030405060708 090a0b");
  EXPECT_EQ(offloaded(frame, {true, true, false, 34, 8}),
            (std::vector{ethernet("0800 45000030 ffff4000 4006b6c4 c0000201 c0000202"
                                  "04d2162e fffffffc 00000001 50901000 f0360000 0102030405060708"),
                         ethernet("0800 4500002b 00004000 4006b6c9 c0000201 c0000202"
                                  "04d2162e 00000004 00000001 50191000 ecb50000 090a0b")}));
}

TEST(PciOffload, UdpOverIpv6GetsItsChecksumAndATag) {
  const std::string ip =
      "86dd 60000000 00091140 fd000000000000000000000000000001 fd000000000000000000000000000002";
  EXPECT_EQ(offloaded(ethernet(ip + "04d2162e 0009ffff 2a"), {.udp_checksum = true, .vlan_tag = 5}),
            std::vector<Bytes>{ethernet("8100 0005" + ip + "04d2162e 0009c0d7 2a")});
}

TEST(PciOffload, HeadersThatDoNotAllowItSendNothing) {
  const Bytes tcp = ethernet(kTcpHeaders);
  EXPECT_EQ(offloaded(tcp, {true, true, false, 34}).size(), 1);
  EXPECT_TRUE(offloaded(tcp, {true, true, false, 35}).empty());
  EXPECT_TRUE(offloaded(tcp, {true, true, false, 14}).empty());
  EXPECT_TRUE(offloaded(tcp, {true, true, false, 34, 0}).empty());
  EXPECT_TRUE(offloaded(tcp, {.segment_bytes = 100}).empty());
  EXPECT_TRUE(offloaded(Bytes(13), {}).empty());
  for (const auto& [offset, value] : {std::pair{12, 0x06}, {14, 0x44}, {14, 0x4f}, {46, 0xf0}}) {
    Bytes spoiled = tcp;
    spoiled[offset] = value;
    EXPECT_TRUE(offloaded(spoiled, {true, true, false, 34}).empty()) << offset;
  }
}

struct Link {
  // The outcomes so far.
  static std::vector<uint32_t> outcomes(Guest& guest, Guest::Lane& lane) {
    std::vector<uint32_t> types;
    for (const auto& cqe : guest.poll<pci::EthernetCqe>(lane.completions)) {
      types.push_back(cqe.header ^ 0x40);
    }
    return types;
  }
  std::vector<uint32_t> send(const std::vector<gdma::Sge>& sges) {
    a.post(out.requests, kSq, sges);
    rack.settle();
    return outcomes(a, out);
  }

  Rack rack{{.loss = 1}};
  Guest& a = rack.boot();
  Guest& b = rack.boot();
  Guest::Lane out = a.make_lane(1, pci::QueueType::kSend);
  Guest::Lane in = b.make_lane(1, pci::QueueType::kRecv);
};
using Outcomes = std::vector<uint32_t>;

TEST(PciEthernet, AFrameIsGatheredAndWaitsForABufferWhateverTheWireLoses) {
  Link link;
  EXPECT_EQ(link.send({link.a.buffer(ethernet("0806")), link.a.buffer(hex("0102"))}), Outcomes{32});
  const gdma::Sge inbox = link.b.buffer(Bytes(16));
  link.b.post(link.in.requests, kRq, {inbox});
  link.rack.settle();
  EXPECT_EQ(link.b.memory->get(inbox.address, 16), ethernet("0806 0102"));
  EXPECT_EQ(link.b.poll<pci::EthernetCqe>(link.in.completions).at(0).length, 16);
}

TEST(PciEthernet, ABroadcastReachesEveryOtherPortAndAStrangerNone) {
  Link link;
  Guest::Lane own = link.a.make_lane(1, pci::QueueType::kRecv);
  Guest::Lane second = link.a.make_lane(2, pci::QueueType::kRecv);
  link.a.post(own.requests, kRq, {link.a.buffer(Bytes(64))});
  link.a.post(second.requests, kRq, {link.a.buffer(Bytes(64))});
  link.b.post(link.in.requests, kRq, {link.b.buffer(Bytes(13))});
  link.send({link.a.buffer(hex("020000000901 020000000101 0806"))});
  EXPECT_EQ(Link::outcomes(link.a, second), Outcomes{});
  link.send({link.a.buffer(hex("ffffffffffff 020000000101 0806"))});
  EXPECT_EQ(Link::outcomes(link.a, own), Outcomes{});
  EXPECT_EQ(Link::outcomes(link.a, second), Outcomes{1});
  link.b.make(pci::FenceRecvQueue{link.in.handle});
  EXPECT_EQ(Link::outcomes(link.b, link.in), (Outcomes{4, 3}));  // truncated, and fenced
}

TEST(PciEthernet, EveryRequestIsCompletedUnlessItsWqeIsMalformed) {
  Link link;
  const uint32_t key = link.a.physical_key;
  EXPECT_EQ(link.send({{Guest::kRam, key, ~0u}, {Guest::kRam, key, 20}}), Outcomes{34});
  EXPECT_EQ(link.send({{0, key, 64}}), Outcomes{35});
  EXPECT_EQ(link.send({{Guest::kRam, key + 1, 64}}), Outcomes{35});
  EXPECT_EQ(link.send({{Guest::kRam, key, 5}}), Outcomes{37});
  EXPECT_EQ(link.a.violations, "");
  EXPECT_EQ(link.send({}), Outcomes{});
  EXPECT_TRUE(mentions(link.a.violations, "the WQE at 0xa0 is malformed"));
}

TEST(PciEthernet, ATurnCountsSegmentsAndNotRequests) {
  constexpr uint32_t kSegmentBytes = 100;
  Link link;
  Bytes frame = ethernet(kTcpHeaders);
  frame.resize(frame.size() + 64 * size_t{kSegmentBytes});
  const gdma::Sge sge = link.a.buffer(frame);
  for (int count = 0; count < 2; ++count) {
    link.a.post(
        link.out.requests, kSq, {sge},
        {pci::transmit_flags::TcpChecksum::put(true), pci::transmit_offsets::TcpHeader::put(34)},
        gdma::wqe_header::OobInSgl::put(true) | gdma::wqe_header::MtuBytes::put(kSegmentBytes));
  }
  for (int turn = 0; turn < 2; ++turn) {
    link.a.function.run();
    EXPECT_EQ(Link::outcomes(link.a, link.out), Outcomes{32});
  }
}

TEST(PciEthernet, AVportHasNoMoreQueuesThanItOffers) {
  Rack rack;
  Guest& guest = rack.boot();
  for (uint32_t left = guest.get(pci::QueryVport{}).send_queues; left != 0; --left) {
    guest.make_lane(1, pci::QueueType::kSend);
  }
  EXPECT_THROW(guest.make_lane(1, pci::QueueType::kSend), std::runtime_error);
  EXPECT_NO_THROW(guest.make_lane(1, pci::QueueType::kRecv));
  EXPECT_NO_THROW(guest.make_lane(2, pci::QueueType::kSend));
}

TEST(PciEthernet, APortHoldsABoundedNumberOfFramesAndDelayedPackets) {
  Rack rack({.delay = 1s});
  pci::SwitchPort port(rack.network, {}, true);
  for (size_t i = 0; i <= pci::SwitchPort::kMaxDelayedPackets; ++i) {
    port.send(pci::Frame(14));
    port.send(sim::Packet{});
  }
  rack.clock.advance(1s);
  EXPECT_EQ(port.frames().size(), pci::SwitchPort::kMaxFrames);
  EXPECT_EQ(port.receive_packets().size(), pci::SwitchPort::kMaxDelayedPackets);
}

}  // namespace
}  // namespace mana::test
