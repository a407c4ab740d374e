// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The mailbox, the management channel, event queues and DMA regions.
#include "tests/adapter/checks.h"
#include "tests/pci/refused.h"

namespace mana::test {
namespace {

TEST(PciChannel, TheRegistersLeadToMailboxAndDoorbells) {
  Rack rack;
  Bytes registers(32);
  rack.boot().function.read(0, std::as_writable_bytes(std::span(registers)));
  EXPECT_EQ(registers, hex("0000000000000000 0000010000000000 0010000000000000 0010000000000000"));
}

TEST(PciChannel, TheMailboxHasFourMoreBitsForEachPage) {
  const auto mailbox = object_of<pci::Mailbox>(
      hex("010000000000 020000000000 030000000080 040000000000 1032 0000 01000000"));
  EXPECT_EQ(mailbox.address_of(pci::Mailbox::kEventRing), 0x1000);
  EXPECT_EQ(mailbox.address_of(pci::Mailbox::kRecvRing), 0x2800'0000'0000'3000);
}

TEST(PciChannel, ABadMailboxIsRefusedAndANewChannelStartsAfresh) {
  Rack rack;
  Guest& guest = rack.boot();
  EXPECT_EQ(guest.tell_mailbox({.header = 5}), 0x185);
  EXPECT_EQ(guest.tell_mailbox({.vector = 16, .header = 1}), 0x181);
  EXPECT_TRUE(mentions(guest.violations, "there is no vector 16"));
  EXPECT_EQ(guest.tell_mailbox({.header = 2}), 0x82);
  guest.establish_channel();
  EXPECT_TRUE(is_refused(guest, pci::DestroyPd{guest.pd}, "there is no PD"));
}

TEST(PciChannel, AResponseIsAsLongAsWasAskedForAndAnUnknownCommandIsUnsupported) {
  Rack rack;
  Guest& guest = rack.boot();
  pci::RequestHeader header = Guest::header_for(3, 0);
  header.response.size_bytes = 32 + 12;
  EXPECT_EQ(guest.send(header, {}).value_or(Guest::Answer{}).body,
            hex("03000000 00000000 01000000"));
  EXPECT_EQ(guest.send(Guest::header_for(84, 0), {}).value_or(Guest::Answer{}).status,
            sim::StatusCode::kUnsupported);
  EXPECT_EQ(guest.violations + guest.notes, "");
}

TEST(PciChannel, AMalformedMessageIsDroppedAndTheChannelLivesOn) {
  Rack rack;
  Guest& guest = rack.boot();
  for (const uint32_t response_bytes : {0u, 31u, 4097u, ~0u}) {
    pci::RequestHeader header = Guest::header_for(3, 0);
    header.response.size_bytes = response_bytes;
    EXPECT_FALSE(guest.send(header, {}));
  }
  EXPECT_FALSE(guest.send(Guest::header_for(3, 4000), {}));
  EXPECT_TRUE(mentions(guest.violations, "its header has another length"));
  guest.post(guest.requests, kSq, {{Guest::kRam + Guest::kRamBytes - 8, guest.physical_key, 40}});
  guest.post(guest.requests, kSq, {{Guest::kRam, guest.physical_key, 4097}});
  rack.settle();
  EXPECT_TRUE(mentions(guest.violations, "it cannot be read"));
  EXPECT_TRUE(mentions(guest.violations, "more than 4096 bytes"));
  EXPECT_EQ(guest.poll<pci::ChannelCqe>(guest.channel_completions).size(), 2);
  EXPECT_EQ(guest.get(pci::ListDevices{}).count, 3);
}

TEST(PciChannel, BadDoorbellsAreViolations) {
  Rack rack;
  Guest& guest = rack.boot();
  const auto complaint = [&] { return std::exchange(guest.violations, {}); };
  Ring foreign = guest.requests;
  foreign.page = guest.page;
  guest.ring(foreign, kSq, foreign.position + 32);
  EXPECT_TRUE(mentions(complaint(), "belongs to another page"));
  guest.ring(guest.requests, kSq, guest.requests.position + 8192);
  EXPECT_TRUE(mentions(complaint(), "overruns the ring"));
  guest.ring(guest.events, kEq, 8 * 256);
  EXPECT_TRUE(mentions(complaint(), "exceeds eight laps"));
  guest.store(0x11000, uint32_t{1});
  EXPECT_TRUE(mentions(complaint(), "no whole doorbell"));
  EXPECT_EQ(guest.get(pci::ListDevices{}).count, 3);
}

TEST(PciEvents, AnArmGivesOneInterruptAndFiresAtOnceIfItIsBehind) {
  Rack rack;
  Guest& guest = rack.boot();
  const auto interrupts = [&] { return std::ranges::count(guest.interrupts, 1); };
  guest.make(pci::TestEventQueue{guest.events.id});
  guest.make(pci::TestEventQueue{guest.events.id});
  EXPECT_EQ(interrupts(), 1);
  guest.ring(guest.events, kEq, 1u << 31 | 257);
  EXPECT_EQ(interrupts(), 2);
  EXPECT_EQ(guest.memory->get(guest.events.address, 16),
            hex("00000000 00000000 00000000 40000020"));
  EXPECT_EQ(guest.poll<pci::Eqe>(guest.events).size(), 2);
  guest.arm(guest.events, kEq, 16);
  EXPECT_EQ(interrupts(), 2);
  guest.make(pci::TestEventQueue{guest.events.id});
  EXPECT_EQ(interrupts(), 3);
}

TEST(PciEvents, AFullQueueKeepsOneOfEachEventForLater) {
  Rack rack;
  Guest& guest = rack.boot();
  for (int i = 0; i < 300; ++i) guest.make(pci::TestEventQueue{guest.events.id});
  EXPECT_EQ(guest.poll<pci::Eqe>(guest.events).size(), 256);
  guest.arm(guest.events, kEq, 16);
  EXPECT_EQ(guest.poll<pci::Eqe>(guest.events).size(), 1);
}

TEST(PciRegions, AListComesInPartsAndBelongsToWhatIsMadeOfIt) {
  Rack rack;
  Guest& guest = rack.boot();
  const Guest::Answer first = guest.ask(pci::CreateDmaRegion{8192, 1, 0, 3, 1, {Guest::kRam}});
  EXPECT_EQ(first.status, sim::StatusCode::kMorePages);
  const uint64_t region = object_of<pci::Handle>(first.body).value;
  const pci::CreateMr mr{guest.pd, pci::CreateMr::Type::kZeroBased, 0, region};
  EXPECT_TRUE(is_refused(guest, mr, "still lacks pages"));
  EXPECT_TRUE(is_refused(guest, pci::AddPages{region, 3}, "has only 3 pages"));
  EXPECT_EQ(guest.ask(pci::AddPages{region, 1}).status, sim::StatusCode::kMorePages);
  EXPECT_EQ(guest.ask(pci::AddPages{region, 1}).status, sim::StatusCode::kSuccess);
  EXPECT_TRUE(is_refused(guest, pci::CreateMr{7, mr.type, 0, region}, "no PD"));
  guest.make(mr);
  EXPECT_TRUE(is_refused(guest, pci::DestroyDmaRegion{region}, "no DMA region"));
}

TEST(PciRegions, AListMustSuitItsLength) {
  Rack rack;
  Guest& guest = rack.boot();
  using Create = pci::CreateDmaRegion;
  EXPECT_TRUE(is_refused(guest, Create{4097, 0, 0, 1, 1}, "do not span"));
  EXPECT_TRUE(is_refused(guest, Create{1, 4096, 0, 1, 1}, "do not span"));
  EXPECT_TRUE(is_refused(guest, Create{~0ull, 2, 0, 1, 1}, "do not span"));
  EXPECT_TRUE(is_refused(guest, Create{4096, 0, 10, 1, 1}, "at most 2 MiB"));
  EXPECT_TRUE(is_refused(guest, Create{4096, 0, 9, 1, 1, {4096}}, "does not start a page"));
  EXPECT_TRUE(is_refused(guest, Create{505 * 4096, 0, 0, 505, 505}, "too short for 505 pages"));
}

TEST(PciRegions, ListsTakeBoundedMemoryAlsoOnceTheyAreOwned) {
  Rack rack;
  Guest& guest = rack.boot();
  const auto of_pages = [](uint32_t pages) {
    return pci::CreateDmaRegion{uint64_t{pages} * 4096, 0, 0, pages};
  };
  const uint64_t mr = guest.make(
      pci::CreateMr{guest.pd, pci::CreateMr::Type::kZeroBased, 0, guest.make_ring(1 << 17).region});
  const pci::CreateDmaRegion nearly_all = of_pages((8 << 20) - 64);
  EXPECT_TRUE(is_refused(guest, nearly_all, "no room"));
  guest.make(pci::DestroyMr{mr});
  EXPECT_EQ(guest.ask(nearly_all).status, sim::StatusCode::kMorePages);
  EXPECT_TRUE(is_refused(guest, of_pages(64), "no room"));
}

}  // namespace
}  // namespace mana::test
