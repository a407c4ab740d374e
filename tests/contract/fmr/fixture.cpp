// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/contract/fmr/fixture.h"

namespace mana::test {
namespace {

Pd make_fmr_pd_if_possible(const Device& device) {
  if (manadv_query_fmr(device.context(), nullptr)) return make_pd(device);
  return Pd(checked(manadv_alloc_fmr_pd(device.context()), "manadv_alloc_fmr_pd"));
}

EndpointOptions with_fmr_pds(EndpointOptions options) {
  options.pd_maker = make_fmr_pd_if_possible;
  return options;
}

}  // namespace

manadv_fmr_range range_of(const Buffer& buffer, size_t offset, size_t length) {
  return {buffer.mr(), buffer.data() + offset, length};
}

Fmr::Fmr(const Pd& pd, uint32_t max_pages)
    : fmr_(checked(manadv_alloc_fmr(pd.get(), max_pages), "manadv_alloc_fmr")) {}

int Fmr::try_map(const Ranges& ranges, uint64_t iova, unsigned access) const {
  return manadv_map_fmr(get(), ranges.data(), ranges.size(), iova, access);
}

Send Fmr::registration(uint64_t id, const Ranges& ranges, unsigned access) const {
  const uint64_t page_offset = reinterpret_cast<uintptr_t>(ranges.front().addr) % kPageBytes;
  check(try_map(ranges, kIova + page_offset, access), "manadv_map_fmr");
  return request(id);
}

Send Fmr::request(uint64_t id) const {
  Send send{{.wr_id = id, .send_flags = IBV_SEND_SIGNALED}};
  manadv_set_reg_fmr_wr(&send.wr, get());
  return send;
}

FmrPair::FmrPair(EndpointOptions options) : Pair(with_fmr_pds(options)) {}

void FmrPair::SetUp() {
  SKIP_BEFORE(kProposed, "lacks the proposed interface for fast registration");
  ASSERT_EQ(manadv_query_fmr(device.context(), nullptr), 0);
}

void FmrPair::register_page(const Fmr& fmr, unsigned access) const {
  a.qp.post(fmr.registration(1, {range_of(a.buffer, 0, kPageBytes)}, access));
  ASSERT_TRUE(yields(a.send_cq, succeeded(1)));
}

ibv_wc_status FmrPair::status_of_write(Remote target, size_t length) {
  a.buffer.clear();
  b.buffer.fill(1);
  b.qp.post(wr::write(1, {b.buffer.sge(0, length)}, target));
  const ibv_wc_status status = b.send_cq.wait().status;
  EXPECT_EQ(a.buffer.is_blank(), status != IBV_WC_SUCCESS);
  if (status != IBV_WC_SUCCESS) reconnect();
  return status;
}

}  // namespace mana::test
