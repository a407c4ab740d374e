// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include <algorithm>
#include <cstdlib>
#include <set>

#include "tests/contract/fmr/fixture.h"

namespace mana::test {
namespace {

using Registration = FmrPair;

TEST(FmrAvailability, EveryEntryPointAgreesWithTheKernel) {
  const Device device;
  // Set by the run that withholds the privilege.
  const int lacking = std::getenv("MANA_TEST_UNPRIVILEGED") ? EPERM : 0;
  const int expected = profile() < Profile::kProposed ? EOPNOTSUPP : lacking;
  manadv_fmr_caps caps{};
  EXPECT_EQ(manadv_query_fmr(device.context(), &caps), expected);
  EXPECT_EQ(refusal<ibv_dealloc_pd>(manadv_alloc_fmr_pd(device.context())), expected);
  EXPECT_EQ(refusal<manadv_free_fmr>(manadv_alloc_fmr(make_pd(device).get(), 1)),
            expected ? expected : EINVAL);
  EXPECT_TRUE(expected || (caps.max_pages == kMostPages && caps.page_size == kPageBytes));
}

TEST_F(Registration, RangesOfSeveralRegionsAppearJoinedAtTheIova) {
  const Buffer other(a.pd.get(), 3 * kPageBytes);
  const Fmr fmr(a.pd, 4);
  const Ranges ranges{range_of(a.buffer, 6 * kPageBytes - 10, 10),
                      range_of(other, kPageBytes, 2 * kPageBytes), range_of(a.buffer, 0, 7)};
  constexpr size_t kLength = 10 + 2 * kPageBytes + 7;
  ASSERT_EQ(fmr.try_map(ranges, kPageBytes - 10), 0);
  EXPECT_TRUE(fmr.get()->iova == kPageBytes - 10 && fmr.get()->length == kLength);
  a.qp.post(fmr.request(1));
  ASSERT_TRUE(yields(a.send_cq, succeeded(1)));

  ASSERT_EQ(status_of_write(fmr.remote(), kLength), IBV_WC_SUCCESS);
  std::vector<uint8_t> joined;
  for (const manadv_fmr_range& range : ranges) {
    const std::span bytes(static_cast<uint8_t*>(range.addr), range.length);
    joined.insert(joined.end(), bytes.begin(), bytes.end());
    std::ranges::fill(bytes, kBlank);
  }
  EXPECT_TRUE(holds(joined, 1));
  EXPECT_TRUE(a.buffer.is_blank() && other.is_blank());
}

// The kernel tells the addresses of 4,096 pages at a time, counting from the region's first page.
TEST_F(Registration, PagesFarIntoAnUnalignedRegionAreTheRightOnes) {
  const Buffer large(a.pd.get(), 4100 * kPageBytes);
  const Mr mr(checked(ibv_reg_mr(a.pd.get(), large.data() + 100, large.size() - 100, kFullAccess),
                      "ibv_reg_mr"));
  const std::span target = large.bytes(4095 * kPageBytes + 5, 3 * kPageBytes);
  const Fmr fmr(a.pd);
  b.buffer.fill(1);
  a.qp.post(fmr.registration(0, {{mr.get(), target.data(), target.size()}}));
  a.qp.post(wr::read(1, {fmr.sge()}, b.buffer.remote()));
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, 2)));
  EXPECT_TRUE(holds(target, 1));
}

TEST_F(Registration, V77_RegistrationAndInvalidationCompleteWhenAlone) {
  const Fmr fmr(a.pd);
  a.qp.post(fmr.registration(1, {range_of(a.buffer, 0, 1)}));
  const ibv_wc registered = a.send_cq.wait();
  EXPECT_TRUE(registered.status == IBV_WC_SUCCESS && registered.opcode == MANADV_WC_REG_FMR);
  a.qp.post(fmr.invalidation(2));
  const ibv_wc invalidated = a.send_cq.wait();
  EXPECT_TRUE(invalidated.status == IBV_WC_SUCCESS && invalidated.opcode == IBV_WC_LOCAL_INV);
  EXPECT_TRUE(carries_traffic(a, b));  // so they took no PSN
}

TEST_F(Registration, V77_TheNextRequestMayUseTheKeyAtOnce) {
  const Fmr fmr(a.pd);
  for (uint64_t round = 0; round < 50; ++round) {
    const size_t offset = round % 16 * kPageBytes;
    fill(a.buffer.bytes(offset, kPageBytes), round);
    const Send registration = fmr.registration(0, {range_of(a.buffer, offset, kPageBytes)});
    a.qp.post({registration.unsignaled(), wr::write(1, {fmr.sge()}, b.buffer.remote()).unsignaled(),
               fmr.invalidation(round).fenced()});
    ASSERT_TRUE(yields(a.send_cq, succeeded(round)));
    ASSERT_TRUE(holds(b.buffer.bytes(0, kPageBytes), round));
  }
}

TEST_F(Registration, V77_BothQueuesCompleteInPostingOrder) {
  const Fmr first(a.pd);
  const Fmr second(a.pd);
  for (const size_t batch : {1, 2, 7}) {
    const Send early = first.registration(0, {range_of(a.buffer, 0, 1)});
    const Send late = second.registration(2, {range_of(a.buffer, 0, 1)});
    a.qp.post({early, wr::send(1), late, first.invalidation(3), wr::read(4),
               second.invalidation(5).fenced(), wr::write(6)});
    settle();
    ASSERT_TRUE(yields(a.send_cq, succeeded(0))) << "the SEND is still waiting for a receive";
    release();
    for (size_t next = 1; next < 7; next += batch) {
      const size_t count = std::min(batch, 7 - next);
      ASSERT_TRUE(match(a.send_cq.wait(count), succeeded(next, count)));
    }
  }
}

TEST_F(Registration, V13_RegistrationsAndInvalidationsShareTheSendDepth) {
  reconnect({.send_depth = 4});
  const Fmr fmr(a.pd);
  const Send registration = fmr.registration(1, {range_of(a.buffer, 0, 1)});
  a.qp.post({wr::write(0), registration, fmr.invalidation(2), wr::write(3)});
  const Fmr refused(a.pd);
  EXPECT_EQ(a.qp.try_post(refused.registration(4, {range_of(a.buffer, 0, 1)})), ENOMEM);
  EXPECT_EQ(a.qp.try_post(wr::write(4)), ENOMEM);
  ASSERT_TRUE(yields(a.send_cq, succeeded(0, 4)));
  a.qp.post(refused.request(4));
  EXPECT_TRUE(yields(a.send_cq, succeeded(4)));
}

TEST_F(Registration, V78_AccessIsHeldToTheRangeAndRights) {
  const Fmr fmr(a.pd);
  a.qp.post(fmr.registration(1, {range_of(a.buffer, 100, 200)}));
  ASSERT_TRUE(yields(a.send_cq, succeeded(1)));
  const auto [start, rkey] = fmr.remote();
  EXPECT_EQ(status_of_write({start, rkey}, 201), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(status_of_write({start - 1, rkey}, 1), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(status_of_write({start, rkey}, 200), IBV_WC_SUCCESS);

  const Fmr read_only(a.pd);
  register_page(read_only, IBV_ACCESS_REMOTE_READ);
  EXPECT_EQ(status_of_write(read_only.remote()), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Registration, V78_AStaleKeyIsARemoteAccessError) {
  Fmr fmr(a.pd);
  register_page(fmr);
  const Remote first = fmr.remote();
  a.qp.post(fmr.invalidation(1));
  ASSERT_TRUE(yields(a.send_cq, succeeded(1)));
  EXPECT_EQ(status_of_write(first), IBV_WC_REM_ACCESS_ERR) << "invalidated";

  register_page(fmr);
  const Remote second = fmr.remote();
  EXPECT_EQ(status_of_write(first), IBV_WC_REM_ACCESS_ERR) << "registered anew";
  EXPECT_EQ(status_of_write(second), IBV_WC_SUCCESS);
  fmr.destroy();
  EXPECT_EQ(status_of_write(second), IBV_WC_REM_ACCESS_ERR) << "freed";
}

TEST_F(Registration, V78_OnlyTheLowByteOfTheKeyChangesAndItWraps) {
  const Fmr fmr(a.pd);
  std::set<uint32_t> keys;
  for (size_t round = 1; round <= 300; ++round) {
    const Send registration = fmr.registration(0, {range_of(a.buffer, 0, 1)});
    a.qp.post({registration.unsignaled(), fmr.invalidation(1)});
    ASSERT_TRUE(yields(a.send_cq, succeeded(1)));
    keys.insert(fmr.get()->rkey);
    ASSERT_EQ(keys.size(), std::min<size_t>(round, 256));
  }
  EXPECT_EQ(*keys.begin() >> 8, *keys.rbegin() >> 8);
}

TEST_F(Registration, V79_SendWithInvalidateKillsTheKeyBeforeItsReceiveCompletes) {
  const Fmr fmr(a.pd);
  register_page(fmr);
  a.qp.post(wr::recv(1));
  b.qp.post(wr::send_with_inv(2, {}, fmr.get()->rkey));
  ASSERT_TRUE(yields(a.recv_cq, succeeded(1)));
  EXPECT_EQ(b.send_cq.wait().opcode, IBV_WC_SEND);
  EXPECT_EQ(status_of_write(fmr.remote()), IBV_WC_REM_ACCESS_ERR);
}

// The sender is an ordinary QP, as that of a storage target is, and posts in both ways.
TEST_F(Registration, V80_TheReceiveReportsTheKeyInHostOrder) {
  const Endpoint target(device, Role::kResponder, {.qp = {.send_ops = kRcSendOps}});
  const Cq cq = make_extended_cq(device, 32);
  const Qp host = a.make_qp(a.send_cq, cq);
  connect(host, target.qp);
  const Fmr fmr(a.pd);
  for (const bool extended : {false, true}) {
    register_page(fmr);
    host.post(wr::recv(1, {a.buffer.sge()}));
    const Send reply = wr::send_with_inv(2, {target.buffer.sge(0, 3000)}, fmr.get()->rkey);
    extended ? post_batch(target.qp, {reply}) : target.qp.post(reply);
    ASSERT_TRUE(yields(target.send_cq, succeeded(2)));
    const ibv_wc wc = (extended ? poll_batch(cq) : cq.poll()).at(0);
    EXPECT_TRUE(wc.opcode == IBV_WC_RECV && wc.byte_len == 3000) << wc;
    EXPECT_EQ(wc.wc_flags, unsigned{IBV_WC_WITH_INV});
    EXPECT_EQ(wc.invalidated_rkey, fmr.get()->rkey);
  }
}

TEST_F(Registration, V84_ABatchRegistersAndAnAbortedOneDoesNot) {
  reconnect({.send_ops = kRcSendOps | IBV_QP_EX_WITH_LOCAL_INV});
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(a.qp);
  const Fmr fmr(a.pd);
  ASSERT_EQ(fmr.try_map({range_of(a.buffer, 0, 100)}), 0);
  const auto start_batch = [&] {
    ibv_wr_start(qp);
    qp->wr_id = 0;
    qp->wr_flags = IBV_SEND_SIGNALED;
    manadv_wr_reg_fmr(qp, fmr.get());
    build(qp, wr::read(1, {fmr.sge()}, b.buffer.remote()));
    build(qp, fmr.invalidation(2).fenced());
  };
  start_batch();
  ibv_wr_abort(qp);
  start_batch();
  manadv_wr_reg_fmr(qp, fmr.get());
  ASSERT_EQ(ibv_wr_complete(qp), EINVAL) << "a second registration of one mapping";

  b.buffer.fill(1);
  start_batch();
  ASSERT_EQ(ibv_wr_complete(qp), 0);
  EXPECT_TRUE(yields(a.send_cq, succeeded(0, 3)));
  EXPECT_TRUE(holds(a.buffer.bytes(0, 100), 1));
}

}  // namespace
}  // namespace mana::test
