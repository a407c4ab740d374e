// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/contract/fmr/fixture.h"

namespace mana::test {
namespace {

class FmrMisuse : public FmrPair {
 protected:
  Ranges one_page() const { return {range_of(a.buffer, 0, kPageBytes)}; }
};

TEST_F(FmrMisuse, AnFmrOfNoPagesOrOf505IsEinval) {
  for (const uint32_t pages : {0U, kMostPages + 1, UINT32_MAX})
    EXPECT_EQ(refusal<manadv_free_fmr>(manadv_alloc_fmr(a.pd.get(), pages)), EINVAL) << pages;
}

TEST_F(FmrMisuse, MorePagesThanTheFmrHoldsIsEinval) {
  const Buffer large(a.pd.get(), (kMostPages + 1) * kPageBytes);
  for (const uint32_t pages : {1U, 8U, kMostPages}) {
    const Fmr fmr(a.pd, pages);
    const size_t bytes = pages * kPageBytes;
    EXPECT_EQ(fmr.try_map({range_of(large, 0, bytes + 1)}), EINVAL);
    EXPECT_EQ(fmr.try_map({range_of(large, 1, bytes)}, kIova + 1), EINVAL);
    EXPECT_EQ(fmr.try_map(Ranges(pages + 1, range_of(large, 0, kPageBytes))), EINVAL);
    EXPECT_EQ(fmr.try_map(Ranges(pages, range_of(large, 0, kPageBytes))), 0);
  }
}

TEST_F(FmrMisuse, ABadMappingIsEinvalAndLeavesNothingToPost) {
  const Buffer read_only(a.pd.get(), kPageBytes, 0);
  const manadv_fmr_range page = one_page().front();
  const struct {
    const char* why;
    Ranges ranges;
    uint64_t iova = kIova;
    unsigned access = kFullAccess;
  } cases[] = {
      {"a hole after the first range", {range_of(a.buffer, 0, kPageBytes - 1), page}},
      {"a hole before the last range", {page, range_of(a.buffer, 1, 100)}},
      {"a hole in the middle", {page, range_of(a.buffer, 0, 100), page}},
      {"an empty range", {page, range_of(a.buffer, 0, 0)}},
      {"past the region's end", {range_of(a.buffer, a.buffer.size() - kPageBytes, kPageBytes + 1)}},
      {"before the region's start", {{page.mr, a.buffer.data() - kPageBytes, 100}}},
      {"a length that wraps", {range_of(a.buffer, kPageBytes, SIZE_MAX - 100)}},
      {"no region", {{nullptr, page.addr, 100}}},
      {"a region of another PD", {page, range_of(b.buffer, 0, 100)}},
      {"an iova at another offset in its page", {page}, kIova + 8},
      {"an iova that wraps", {page, page}, UINT64_MAX - kPageBytes + 1},
      {"writing to a read-only region", {page, range_of(read_only, 0, 100)}},
      {"remote writing alone", {page}, kIova, IBV_ACCESS_REMOTE_WRITE},
      {"atomics", {page}, kIova, kFullAccess | IBV_ACCESS_REMOTE_ATOMIC},
  };
  const Fmr fmr(a.pd);
  for (const auto& bad : cases) {
    ASSERT_EQ(fmr.try_map(one_page()), 0);
    EXPECT_EQ(fmr.try_map(bad.ranges, bad.iova, bad.access), EINVAL) << bad.why;
    ASSERT_EQ(a.qp.try_post(fmr.request(1)), EINVAL) << bad.why;
  }
  EXPECT_EQ(status_of_write({kIova, fmr.get()->rkey}), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(fmr.try_map({range_of(read_only, 0, 100)}, kIova, IBV_ACCESS_REMOTE_READ), 0);
  EXPECT_EQ(fmr.try_map({}), 0);
}

// Its suite turns libibverbs' log on.
class FmrLog : public FmrMisuse {
 protected:
  // Whether the mapping is refused, with these words in the log.
  static testing::AssertionResult logs(const char* words, const Fmr& fmr, const Ranges& ranges,
                                       uint64_t iova = kIova, unsigned access = kFullAccess) {
    const char* path = std::getenv("VERBS_LOG_FILE");
    if (!path) return testing::AssertionFailure() << "VERBS_LOG_FILE is not set";
    std::filesystem::resize_file(path, 0);
    const int error = fmr.try_map(ranges, iova, access);
    std::fflush(nullptr);
    std::string line;
    std::getline(std::ifstream(path), line);
    return testing::AssertionResult(error && line.find(words) != std::string::npos) << line;
  }
};

TEST_F(FmrLog, ARefusedMappingNamesTheRuleThatItBroke) {
  const Buffer read_only(a.pd.get(), kPageBytes, 0);
  const manadv_fmr_range page = one_page().front();
  const Fmr fmr(a.pd, 2);
  const std::pair<const char*, manadv_fmr_range> bad_ranges[] = {
      {"has no MR", {nullptr, page.addr, 100}},
      {"of the FMR's PD", range_of(b.buffer, 0, 100)},
      {"MRs with LOCAL_WRITE", range_of(read_only, 0, 100)},
      {"is empty", range_of(a.buffer, 0, 0)},
      {"outside its MR", range_of(a.buffer, 0, a.buffer.size() + 1)},
      {"more pages", range_of(a.buffer, 0, 3 * kPageBytes)}};
  for (const auto& [words, range] : bad_ranges) {
    EXPECT_TRUE(logs(words, fmr, {range})) << words;
    EXPECT_TRUE(logs(words, fmr, {page, range})) << words;
  }
  constexpr uint64_t kLastPage = UINT64_MAX - kPageBytes + 1;
  EXPECT_TRUE(logs("wrap", fmr, {range_of(a.buffer, 0, 2 * kPageBytes)}, kLastPage));
  EXPECT_TRUE(logs("wrap", fmr, {page, page}, kLastPage));
  EXPECT_TRUE(logs("more pages", fmr, {page, page, page}));
  EXPECT_TRUE(logs("meet inside a page", fmr, {range_of(a.buffer, 0, 100), page}));
  EXPECT_TRUE(logs("offset within a page", fmr, {page}, kIova + 8));
  EXPECT_TRUE(logs("REMOTE_WRITE needs", fmr, {page}, kIova, IBV_ACCESS_REMOTE_WRITE));
  EXPECT_TRUE(logs("access has more", fmr, {page}, kIova, IBV_ACCESS_MW_BIND));

  a.qp.post(fmr.registration(1, {page}));
  EXPECT_TRUE(logs("registration has not completed", fmr, {page}));
  ASSERT_TRUE(yields(a.send_cq, succeeded(1)));
  EXPECT_TRUE(logs("mapping no ranges kills the key", fmr, {page}));
}

TEST_F(FmrMisuse, AQpOfAnotherPdNeitherRegistersNorReachesNorInvalidates) {
  const Fmr fmr(a.pd);
  const Send registration = fmr.registration(1, one_page());
  EXPECT_EQ(b.qp.try_post(registration), EINVAL);
  const Endpoint plain(device, Role::kRequester);
  const Endpoint plain_peer(device, Role::kResponder);
  connect(plain.qp, plain_peer.qp);
  EXPECT_EQ(plain.qp.try_post(registration), EINVAL);
  a.qp.post(registration);
  ASSERT_TRUE(yields(a.send_cq, succeeded(1)));

  plain.buffer.fill(1);
  plain.qp.post(wr::write(2, {plain.buffer.sge(0, 100)}, fmr.remote()));
  EXPECT_TRUE(yields(plain.send_cq, failed(2, IBV_WC_REM_ACCESS_ERR)));
  EXPECT_TRUE(a.buffer.is_blank());

  b.qp.post(fmr.invalidation(3));
  EXPECT_TRUE(yields(b.send_cq, failed(3, IBV_WC_LOC_PROT_ERR)));
  EXPECT_EQ(fmr.try_map(one_page()), EBUSY);
  reconnect();
  EXPECT_EQ(status_of_write(fmr.remote()), IBV_WC_SUCCESS);
}

TEST_F(FmrMisuse, ASecondRegistrationNeedsAnInvalidationAndHarmsNothing) {
  const Fmr fmr(a.pd);
  register_page(fmr);
  const Remote first = fmr.remote();
  EXPECT_EQ(a.qp.try_post(fmr.request(2)), EINVAL);
  EXPECT_EQ(fmr.try_map({range_of(a.buffer, kPageBytes, kPageBytes)}), EBUSY);
  EXPECT_EQ(fmr.get()->rkey, first.rkey);
  EXPECT_EQ(status_of_write(first), IBV_WC_SUCCESS);
  EXPECT_TRUE(is_blank(a.buffer.bytes(100)));
}

TEST_F(FmrMisuse, APageTableInFlightCanBeNeitherOverwrittenNorFreed) {
  const Fmr fmr(a.pd);
  stall(0);
  a.qp.post(fmr.registration(1, one_page()).fenced());
  a.qp.post(fmr.invalidation(2));
  EXPECT_EQ(fmr.try_map(one_page()), EBUSY);
  EXPECT_EQ(fmr.try_map({}), EBUSY);
  ASSERT_EQ(manadv_free_fmr(fmr.get()), EBUSY);
  release();
  ASSERT_TRUE(yields(a.send_cq, succeeded(0, 3)));
  EXPECT_EQ(fmr.try_map(one_page()), 0);
}

TEST_F(FmrMisuse, ARegionCannotBeDeregisteredWhileAKeyMayReachIt) {
  const Fmr fmr(a.pd);
  const Send registration = fmr.registration(0, one_page());
  ASSERT_EQ(ibv_dereg_mr(a.buffer.mr()), EBUSY) << "mapped";
  a.qp.post(registration);
  ASSERT_TRUE(yields(a.send_cq, succeeded(0)));
  ASSERT_EQ(ibv_dereg_mr(a.buffer.mr()), EBUSY) << "registered";
  stall(1);
  a.qp.post(fmr.invalidation(2).fenced());
  ASSERT_EQ(ibv_dereg_mr(a.buffer.mr()), EBUSY) << "the invalidation has not run";

  const Buffer next(a.pd.get(), kPageBytes);
  if (fmr.try_map({range_of(next, 0, 1)}) == 0) {
    ASSERT_EQ(ibv_dereg_mr(a.buffer.mr()), EBUSY) << "mapped anew, but the old key still lives";
    ASSERT_EQ(fmr.try_map({}), 0);
  }
  release();
  ASSERT_TRUE(yields(a.send_cq, succeeded(1, 2)));
  a.buffer.deregister();
}

TEST_F(FmrMisuse, APeersInvalidationOrUnmappingReleasesTheRegions) {
  const Fmr fmr(a.pd);
  register_page(fmr);
  a.qp.post(wr::recv(1));
  b.qp.post(wr::send_with_inv(1, {}, fmr.get()->rkey));
  ASSERT_TRUE(yields(a.recv_cq, succeeded(1)));
  a.buffer.deregister();

  Buffer other(a.pd.get(), kPageBytes);
  ASSERT_EQ(fmr.try_map({range_of(other, 0, 1)}), 0);
  ASSERT_EQ(fmr.try_map({}), 0);
  other.deregister();
}

TEST_F(FmrMisuse, AnInvalidationThatNeverRanReleasesNothing) {
  for (const ibv_qp_state state : {IBV_QPS_ERR, IBV_QPS_RESET}) {
    reconnect();
    const Fmr fmr(a.pd);
    register_page(fmr);
    stall(0);
    a.qp.post(fmr.invalidation(1).fenced());
    a.qp.move_to(state);
    ASSERT_TRUE(yields(a.send_cq, flushed(0, state == IBV_QPS_ERR ? 2 : 0)));
    ASSERT_EQ(ibv_dereg_mr(a.buffer.mr()), EBUSY) << state;
    EXPECT_EQ(fmr.try_map(one_page()), EBUSY) << state;

    reconnect();
    a.qp.post(fmr.invalidation(2));
    ASSERT_TRUE(yields(a.send_cq, succeeded(2)));
    register_page(fmr);
  }
}

TEST_F(FmrMisuse, AnFmrCanBeFreedOnceItsQpIsResetOrDestroyed) {
  for (const bool destroy : {false, true}) {
    reconnect();
    Fmr fmr(a.pd);
    stall(0);
    a.qp.post(fmr.registration(1, one_page()).fenced());
    destroy ? a.qp.destroy() : a.qp.move_to(IBV_QPS_RESET);
    fmr.destroy();
  }
  a.buffer.deregister();
}

TEST_F(FmrMisuse, AnFmrHoldsItsPd) {
  const Pd pd(checked(manadv_alloc_fmr_pd(device.context()), "manadv_alloc_fmr_pd"));
  const Fmr fmr(pd);
  EXPECT_EQ(ibv_dealloc_pd(pd.get()), EBUSY);
}

TEST_F(FmrMisuse, InvalidatingTheWrongKeyFailsInOrderAndKillsNothing) {
  const Fmr fmr(a.pd);
  register_page(fmr);
  for (const uint32_t key : {fmr.get()->rkey ^ 1, a.buffer.remote().rkey, 0x7654'3210U}) {
    a.qp.post({wr::write(0), wr::local_inv(1, key).fenced().unsignaled(), wr::write(2)});
    EXPECT_TRUE(yields(a.send_cq, succeeded(0) + failed(1, IBV_WC_LOC_PROT_ERR) + flushed(2)));
    EXPECT_EQ(fmr.try_map(one_page()), EBUSY);
    reconnect();
    EXPECT_EQ(status_of_write(fmr.remote()), IBV_WC_SUCCESS);
  }
}

}  // namespace
}  // namespace mana::test
