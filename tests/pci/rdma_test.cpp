// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The RDMA device, between guests.
#include "gdma/address_vector.h"
#include "sim/adapter/frame.h"
#include "tests/pci/refused.h"

namespace mana::test {
namespace {

// Two guests with connected RC QPs.
struct TwoGuests {
  explicit TwoGuests(const sim::WireFaults& faults = {}, uint32_t clock_divisor = 1)
      : rack(faults), a(rack.boot(clock_divisor)), b(rack.boot(clock_divisor)) {
    a.connect(from, b, to.receives.id);
    b.connect(to, a, from.receives.id);
  }

  // The QP's first request.
  void write(const Bytes& data, uint64_t address, uint32_t rkey) {
    gdma::Sge source = a.buffer(data);
    source.key = from.key;
    a.post(from.sends, kSq, {source},
           {5, 1, uint32_t(address >> 32), uint32_t(address), rkey, source.length}, 1024 << 16);
    rack.settle();
  }

  Rack rack;
  Guest& a;
  Guest& b;
  Guest::Qp from = a.make_rc_qp();
  Guest::Qp to = b.make_rc_qp();
};

TEST(PciRdma, AWriteReachesTheScatteredPagesOfAnotherGuest) {
  TwoGuests pair;
  const uint64_t pages = pair.b.allocate(3 * 4096);
  const uint64_t region =
      pair.b.make(pci::CreateDmaRegion{3000, 2000, 0, 2, 2, {pages + 8192, pages}});
  const uint32_t rkey =
      pair.b.get(pci::CreateMr{pair.b.pd, pci::CreateMr::Type::kVirtual, 0, region, 0x77d0, 2 | 8})
          .rkey;
  const Bytes data = pattern(3000, 1);
  pair.write(data, 0x77d0, rkey);
  EXPECT_EQ(pair.b.memory->get(pages + 8192 + 2000, 2096), Bytes(&data[0], &data[2096]));
  EXPECT_EQ(pair.b.memory->get(pages, 904), Bytes(data.begin() + 2096, data.end()));
  const auto counters = pair.b.get(pci::QueryCounters{pair.b.adapter});
  EXPECT_EQ(counters.values[28], 3000);  // bytes received
  EXPECT_EQ(counters.values[33], 3);     // packets
  EXPECT_EQ(pair.a.violations + pair.b.violations, "");
}

TEST(PciRdma, APhysicalKeyGivesAPeerNothingAndTheFailureIsAnEvent) {
  TwoGuests pair;
  const uint64_t target = pair.b.allocate(8);
  pair.write(pattern(8, 1), target, pair.to.key);
  EXPECT_EQ(pair.b.memory->get(target, 8), Bytes(8));
  const std::vector events = pair.b.poll<pci::Eqe>(pair.b.events);
  ASSERT_EQ(events.size(), 1);
  EXPECT_EQ(events[0].subject, pair.to.receives.id);
  EXPECT_EQ(events[0].trailer & 0xff, 176);
  EXPECT_EQ(pair.a.poll<gdma::Cqe>(pair.from.completions).size(), 1);

  const uint64_t users_pd = pair.a.make(pci::CreatePd{});
  EXPECT_TRUE(is_refused(pair.a, pci::CreateMr{users_pd, pci::CreateMr::Type::kPhysical},
                         "does not allow physical keys"));
}

TEST(PciRdma, ADriverThatDoesNotAskForErrorCqesGetsOnlyTheEvent) {
  Rack rack;
  Guest& guest = rack.boot();
  guest.make(pci::CloseRdma{guest.adapter});
  guest.ask(pci::OpenRdma{guest.events.id, 0, pci::OpenRdma::kWantsErrorCqes}, 1, 8);
  Guest::Qp qp = guest.make_rc_qp();
  guest.connect(qp, guest, qp.receives.id);
  guest.post(qp.sends, kSq, {{0, 0xbad, 8}}, {5, 1, 0, 0, 0, 8}, 1024 << 16);
  rack.settle();
  EXPECT_TRUE(guest.poll<gdma::Cqe>(qp.completions).empty());
  EXPECT_EQ(guest.poll<pci::Eqe>(guest.events).size(), 1);
}

TEST(PciRdma, TheDivisorStretchesTimeoutsButNotTheWire) {
  TwoGuests pair({.delay = 1ms}, 50);
  pair.rack.guests.pop_back();
  pair.write(pattern(8, 1), 0, 0);
  EXPECT_EQ(pair.a.function.next_deadline(), 50 * sim::Duration(4096 << 14));

  TwoGuests delayed({.delay = 1ms}, 50);
  delayed.write(pattern(8, 1), 0, 0);
  EXPECT_EQ(delayed.b.function.next_deadline(), 1ms);
}

TEST(PciRdma, AnOlderRequestEndsBeforeTheTimeoutThatItsMaskNames) {
  TwoGuests pair({.loss = 1});
  const pci::ModifyQp request{pair.a.adapter, pair.from.receives.id, pci::ModifyQp::kTimeout};
  EXPECT_EQ(pair.a.ask(request, 1, 120).status, sim::StatusCode::kSuccess);
  pair.write(pattern(8, 1), 0, 0);
  EXPECT_EQ(pair.a.function.next_deadline(), sim::Duration(4096 << 14));
}

// The peer is a plain Ethernet port, as it is for rxe.
TEST(PciRdma, TheGsiQpIsNumberOneAndExchangesFramesWithAnEthernetPort) {
  Rack rack;
  Guest& guest = rack.boot();
  Guest::Qp gsi = guest.make_gsi_qp();
  ASSERT_EQ(gsi.receives.id, 1);
  EXPECT_THROW(guest.make_gsi_qp(), std::runtime_error);
  guest.connect(gsi, guest, 1);
  Guest::Lane in = guest.make_lane(2, pci::QueueType::kRecv);
  Guest::Lane out = guest.make_lane(2, pci::QueueType::kSend);
  const gdma::Sge inbox = guest.buffer(Bytes(512));
  guest.post(in.requests, kRq, {inbox});

  gdma::AddressVector vector{.dest_mac = {2, 1, 0, 0, 0, 2}};
  std::ranges::reverse_copy(guest.gid, vector.dest_ip);
  std::ranges::reverse_copy(guest.gid, vector.src_ip);
  vector.flags = gdma::address_flags::IsIpv6::put(true);
  const Bytes mad = pattern(256, 1);
  guest.post(gsi.sends, kSq,
             {{guest.buffer(bytes_of(vector)).address, gsi.key, 48},
              {guest.buffer(mad).address, gsi.key, 256}},
             {0, 1, 0x8001'0000, 0, 0, 0}, 1024 << 16 | 1 << 11);
  rack.settle();
  const std::vector arrived = guest.poll<pci::EthernetCqe>(in.completions);
  ASSERT_EQ(arrived.size(), 1) << guest.notes << guest.violations;
  const Bytes frame = guest.memory->get(inbox.address, arrived[0].length);
  sim::Packet packet = sim::parse_frame(std::as_bytes(std::span(frame))).value_or(sim::Packet{});
  EXPECT_EQ(packet.source_qp, 1);
  EXPECT_EQ(packet.qkey, 0x8001'0000);

  std::swap(packet.route.source_mac, packet.route.dest_mac);
  pci::Frame answer;
  sim::serialize_frame(packet, answer);
  const auto* start = reinterpret_cast<const uint8_t*>(answer.data());
  const uint64_t target = guest.allocate(296);
  guest.post(gsi.receives, kRq, {{target, gsi.key, 296}});
  guest.arm(gsi.completions, kCq, 64);
  guest.post(out.requests, kSq, {guest.buffer({start, start + answer.size()})});
  rack.settle();
  EXPECT_EQ(guest.memory->get(target + 40, 256), mad);
  EXPECT_EQ(guest.poll<pci::Eqe>(guest.events).at(0).subject, gsi.completions.id);
  EXPECT_EQ(guest.violations, "");
}

TEST(PciRdma, NumbersThatMeanNothingAreRefused) {
  TwoGuests pair;
  Guest& guest = pair.a;
  const uint64_t qp = pair.from.receives.id;
  using Modify = pci::ModifyQp;
  EXPECT_TRUE(is_refused(guest, Modify{guest.adapter, qp, Modify::kState, 256}, "no state"));
  EXPECT_TRUE(is_refused(guest, Modify{guest.adapter, qp, Modify::kMtu, 0, 33}, "no MTU"));
  EXPECT_TRUE(is_refused(guest, Modify{9, qp}, "no open RDMA device"));
  EXPECT_TRUE(is_refused(guest, pci::DestroyUdQp{guest.adapter, qp + (1ull << 32)}, "no handle"));
  EXPECT_TRUE(is_refused(guest, pci::CloseRdma{guest.adapter}, "still has 1 CQs"));
  EXPECT_TRUE(is_refused(guest, pci::FreeRange{27, 1, guest.requests.page}, "not allocated"));
  const pci::ConfigureGid add{guest.adapter, pci::AddressChange::kAdd};
  for (int i = 1; i < 64; ++i) guest.make(add);
  EXPECT_TRUE(is_refused(guest, add, "64 addresses already"));
}

}  // namespace
}  // namespace mana::test
