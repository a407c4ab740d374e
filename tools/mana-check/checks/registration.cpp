// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Fast registration and the memory-management queue, on a kernel with the proposed interface.
#include <cstdlib>

#include "tools/mana-check/checks/catalogue.h"

namespace mana::check {
namespace {

constexpr uint32_t kPage = 4096;
constexpr Extent kFirstPage{4 * kPage, kPage};
constexpr Extent kSecondPage{2 * kPage, kPage};
constexpr uint32_t kRegistrationId = 1;
constexpr uint32_t kInvalidationId = 2;

// Joins the two pages at address 0. The FMR goes with the check's process.
manadv_fmr* map_pages(const Side& side) {
  manadv_fmr* fmr = created(side.provider().alloc_fmr(side.mr()->pd, 2), "manadv_alloc_fmr");
  const manadv_fmr_range ranges[] = {{side.mr(), side.memory(kFirstPage.offset), kPage},
                                     {side.mr(), side.memory(kSecondPage.offset), kPage}};
  succeed(
      side.provider().map_fmr(fmr, ranges, 2, 0, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
      "manadv_map_fmr");
  return fmr;
}

Request registration(manadv_fmr* fmr, unsigned flags = 0) {
  Request request{{.wr_id = kRegistrationId, .send_flags = IBV_SEND_SIGNALED | flags}};
  manadv_set_reg_fmr_wr(&request.wr, fmr);
  return request;
}

Request invalidation(uint32_t key, unsigned flags = 0) {
  Request request{{.wr_id = kInvalidationId,
                   .opcode = IBV_WR_LOCAL_INV,
                   .send_flags = IBV_SEND_SIGNALED | flags}};
  request.wr.invalidate_rkey = key;
  return request;
}

void post_write_through(const Side& side, uint32_t key) {
  Request request = side.request(IBV_WR_RDMA_WRITE, {0, 2 * kPage});
  request.wr.wr.rdma = {0, key};
  side.post({request});
}

// The leader registers, and the other side writes through the key, which is returned.
uint32_t register_and_write(Side& side) {
  side.open({.holds_fmrs = true});
  if (!side.leads) {
    const uint32_t key = side.meet()[0];
    post_write_through(side, key);
    side.expect(side.send_cq(), 0);
    side.meet();
    return key;
  }
  manadv_fmr* fmr = map_pages(side);
  side.post({registration(fmr)});
  side.expect(side.send_cq(), kRegistrationId);
  side.meet({fmr->rkey});
  side.meet();
  side.wait_until(
      [&] {
        return !side.is_untouched({kSecondPage.offset + kPage - 1, 1});
      },
      "the message's last byte");
  side.expect_arrived(kFirstPage, 0);
  side.expect_arrived(kSecondPage, kPage);
  return fmr->rkey;
}

void expect_dead(const Side& side, uint32_t key) {
  side.meet();
  if (side.leads) return;
  post_write_through(side, key);
  side.expect(side.send_cq(), 0, IBV_WC_REM_ACCESS_ERR);
}

void check_registration(Side& side) {
  register_and_write(side);
}

void check_local_invalidation(Side& side) {
  const uint32_t key = register_and_write(side);
  if (side.leads) {
    side.post({invalidation(key)});
    side.expect(side.send_cq(), kInvalidationId);
  }
  expect_dead(side, key);
}

void check_remote_invalidation(Side& side) {
  const uint32_t key = register_and_write(side);
  if (side.leads) {
    side.post_receives({{}});
    const ibv_wc completion = side.expect(side.recv_cq(), 0);
    require((completion.wc_flags & IBV_WC_WITH_INV) && completion.invalidated_rkey == key,
            "the receive does not name the key");
  } else {
    Request request = side.request(IBV_WR_SEND_WITH_INV);
    request.wr.invalidate_rkey = key;
    side.post({request});
    side.expect(side.send_cq(), 0);
  }
  expect_dead(side, key);
}

// Each SEND is held up for want of a receive, and with it the fenced request behind it. The second
// needs the key, so it fails if it overtakes the registration or the invalidation overtakes it.
// Only a CQE of the MMQ can announce that invalidation.
void check_mmq_order(Side& side) {
  side.open({.holds_fmrs = true});
  if (!side.leads) {
    side.meet();
    for (const Extent extent : {Extent{}, kFirstPage}) {
      settle();
      side.post_receives({extent});
      side.expect(side.recv_cq(), extent.offset);
      side.expect_arrived(extent);
    }
    return;
  }
  manadv_fmr* fmr = map_pages(side);
  Request send = side.request(IBV_WR_SEND, kFirstPage);
  send.sges[0] = {0, kPage, fmr->lkey};
  side.post({side.request(IBV_WR_SEND), registration(fmr, IBV_SEND_FENCE), send,
             invalidation(fmr->rkey, IBV_SEND_FENCE)});
  side.meet();
  for (const uint32_t id : {0u, kRegistrationId, kFirstPage.offset, kInvalidationId}) {
    side.expect(side.send_cq(), id);
  }
}

// A legacy QP has no MMQ, so libmana writes a WRITE that must fail in the invalidation's place. The
// SEND before it is held up for want of a receive, and must still succeed.
void check_failing_invalidation(Side& side) {
  setenv("MANA_WQE_FORMAT", "legacy", 1);
  side.open();
  if (side.leads) side.post({side.request(IBV_WR_SEND), invalidation(side.mr()->rkey)});
  side.meet();
  if (side.leads) {
    side.expect(side.send_cq(), 0);
    side.expect(side.send_cq(), kInvalidationId, IBV_WC_LOC_PROT_ERR);
  } else {
    settle();
    side.post_receives({{}});
    side.expect(side.recv_cq(), 0);
  }
}

}  // namespace

std::span<const Check> registration_checks() {
  static constexpr Check kChecks[] = {
      {"fast-registration", kFastRegistration, check_registration,
       "a posted registration joins two pages"},
      {"local-invalidate", kFastRegistration, check_local_invalidation, "LOCAL_INV kills a key"},
      {"send-invalidate", kFastRegistration, check_remote_invalidation,
       "SEND with invalidate kills a key"},
      {"mmq-order", kFastRegistration, check_mmq_order,
       "registrations and sends wait for each other"},
      {"failing-invalidate", kFastRegistration, check_failing_invalidation,
       "LOCAL_INV on a legacy QP fails in its turn"}};
  return kChecks;
}

}  // namespace mana::check
