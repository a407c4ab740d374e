// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Fast registration, with the page table in DMA addresses of the guest.
#include "tests/pci/refused.h"

namespace mana::test {
namespace {

class PciFmr : public testing::Test {
 protected:
  static constexpr uint64_t kFixed = 8 | 16;  // the flags of a QP

  static pci::CreateMr fmr_request(uint64_t in, uint64_t max_pages, uint32_t page_code = 0) {
    return {in, pci::CreateMr::Type(3), 0, max_pages << 32 | page_code};
  }

  pci::CreateRcQp qp_request(uint64_t flags, uint32_t sges, uint8_t wqe_units) {
    mmq = host.make_ring();
    return {.parents = {host.adapter, pd, cq, cq},
            .send_region = host.make_ring().region,
            .responder_region = host.make_ring().region,
            .mmq_region = mmq.region,
            .read_region = host.make_ring().region,
            .recv_region = host.make_ring().region,
            .flags = flags,
            .sizes = {host.page, 8, 8, sges, 1},
            .fixed_wqe_units = wqe_units};
  }

  // The host registers the two pages at the iova 0x7000, and the peer WRITEs to all of them.
  void write_through_fmr(uint64_t first_page, uint64_t second_page) {
    const auto made = host.get(qp_request(kFixed, 1, 2));
    const uint32_t key = host.get(fmr_request(pd, 2)).rkey + 1;
    mmq.id = made.mmq_id;
    Guest::Qp from = peer.make_rc_qp();
    host.make(pci::ModifyQp{host.adapter, made.handle, pci::ModifyQp::kState, 1});
    host.connect({.receives = {.id = made.recv_id}}, peer, from.receives.id);
    peer.connect(from, host, made.recv_id);

    gdma::Sge table = host.buffer(bytes_of(std::array<uint64_t, 16>{
        first_page | 1, second_page | 1, 0, 0, 0, 0, 0, 0, 0x02cb'0000ull << 32, 0, 0x7000, 8192}));
    table.key = host.get(pci::CreateMr{pd, pci::CreateMr::Type::kPhysical}).lkey;
    host.post(mmq, kSq, {table}, {10 | 1 << 8, 1, key, 0, 0, 0, 0, 0, 0, 0}, 7 << 8 | 1 << 11);
    host.memory->put(mmq.address, hex("20"));  // generation 1
    rack.settle();

    gdma::Sge source = peer.buffer(data);
    source.key = from.key;
    peer.post(from.sends, kSq, {source}, {5, 1, 0, 0x7000, key, source.length}, 1024 << 16);
    rack.settle();
  }

  Rack rack;
  Guest& host = rack.boot();
  Guest& peer = rack.boot();
  const uint64_t pd = host.make(pci::CreatePd{1 | 2});
  const uint32_t cq =
      host.get(pci::CreateCq{host.adapter, host.make_ring().region, host.events.id, host.page}).id;
  const Bytes data = pattern(8192, 1);
  Ring mmq;
};

TEST_F(PciFmr, AWriteReachesThePagesOfTheTable) {
  const uint64_t pages = host.allocate(3 * 4096);
  write_through_fmr(pages + 8192, pages);
  EXPECT_EQ(host.memory->get(pages + 8192, 4096), Bytes(data.begin(), data.begin() + 4096));
  EXPECT_EQ(host.memory->get(pages + 4096, 4096), Bytes(4096));
  EXPECT_EQ(host.memory->get(pages, 4096), Bytes(data.begin() + 4096, data.end()));
  EXPECT_EQ(host.violations + peer.violations, "");
}

TEST_F(PciFmr, APageOutsideTheGuestFailsTheQp) {
  write_through_fmr(host.allocate(4096), UINT64_MAX - 4095);
  EXPECT_TRUE(mentions(host.notes, "0xfffffffffffff000"));
  EXPECT_EQ(host.poll<pci::Eqe>(host.events).size(), 1);
}

TEST_F(PciFmr, BadCommandsAreRefused) {
  EXPECT_TRUE(is_refused(host, fmr_request(host.pd, 1), "does not allow FMRs"));
  EXPECT_TRUE(is_refused(host, fmr_request(pd, 0), "1 to 504 pages"));
  EXPECT_TRUE(is_refused(host, fmr_request(pd, 505), "1 to 504 pages"));
  EXPECT_TRUE(is_refused(host, fmr_request(pd, 1, 1), "pages of 4 KiB"));
  EXPECT_TRUE(is_refused(host, qp_request(kFixed, 2, 2), "2 units do not suit"));
  EXPECT_TRUE(is_refused(host, qp_request(0, 1, 2), "2 units do not suit"));
  EXPECT_TRUE(is_refused(host, qp_request(16, 1, 0), "flags 0x10"));
  EXPECT_TRUE(is_refused(host, qp_request(kFixed, UINT32_MAX, 32), "above the limit"));
}

}  // namespace
}  // namespace mana::test
