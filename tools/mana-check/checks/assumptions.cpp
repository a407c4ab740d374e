// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What libmana assumes of the adapter without confirmation; see docs/hardware.md. These steer it
// into saying the doubtful thing, so they rest on how it works and mean nothing for other
// providers.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <thread>

#include "tools/mana-check/checks/catalogue.h"

namespace mana::check {
namespace {

void arm(ibv_cq* cq) {
  succeed(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
}

// The adapter never hears of a request that is posted in ERR. One CQ has had a CQE, and one none.
void check_flush_wake_up(Side& side) {
  side.open();
  transfer(side, IBV_WR_RDMA_WRITE);
  if (!side.leads) return;
  side.move_to(IBV_QPS_ERR);
  for (ibv_cq* cq : {side.send_cq(), side.recv_cq()}) {
    require(!side.poll(cq), "there is a completion too many");
    arm(cq);
    if (cq == side.send_cq()) {
      side.post({side.request(IBV_WR_SEND)});
    } else {
      side.post_receives({{}});
    }
    side.expect_event(cq);
    side.expect(cq, 0, IBV_WC_WR_FLUSH_ERR);
  }
}

// The second PSN is armed only when the first one's CQE is polled, long after it has finished.
void check_late_psn_arm(Side& side) {
  side.open();
  const std::vector<Extent> extents = row(2);
  if (!side.leads) {
    side.post_receives(extents);
    for (const Extent extent : extents) side.expect(side.recv_cq(), extent.offset);
    side.meet();
    return;
  }
  arm(side.send_cq());
  side.post({side.request(IBV_WR_SEND, extents[0])});
  side.expect_event(side.send_cq());
  side.post({side.request(IBV_WR_SEND, extents[1])});
  side.meet();
  settle();
  for (const Extent extent : extents) side.expect(side.send_cq(), extent.offset);
}

// A CQE for each request, finished or flushed, would overrun the smallest ring.
void check_cqe_budget(Side& side) {
  const std::vector<Extent> extents = row(std::min(side.terms.max_depth, 2048u), 1);
  const auto depth = static_cast<uint32_t>(extents.size());
  side.open({.depth = depth, .send_cq_entries = 1, .recv_cq_entries = 1});
  if (!side.leads) {
    side.wait_until([&] { return !side.is_untouched(extents.back()); }, "the last WRITE");
    side.meet();
    return;
  }
  for (Request& request : requests(side, IBV_WR_RDMA_WRITE, extents)) {
    if (request.wr.wr_id != extents.back().offset) request.wr.send_flags = 0;
    side.post({request});
    usleep(100);  // or one acknowledgement would cover many
  }
  side.meet();
  settle();
  side.expect(side.send_cq(), extents.back().offset);

  side.post(requests(side, IBV_WR_SEND, extents));
  side.post_receives(extents);
  side.move_to(IBV_QPS_ERR);
  settle();
  for (ibv_cq* cq : {side.send_cq(), side.recv_cq()}) {
    for (const Extent extent : extents) side.expect(cq, extent.offset, IBV_WC_WR_FLUSH_ERR);
  }
}

// Only the first SEND has a progress CQE, since the next PSN is armed when that one is polled.
// Behind the finished SENDs wait others that have no receive, and those must not succeed.
void flush_after_finished_sends(Side& side, uint32_t unfinished) {
  constexpr uint32_t kFinished = 6;
  constexpr Extent kReply{4096};  // it follows the acknowledgements on the wire
  const std::vector<Extent> extents = row(kFinished + unfinished);
  if (!side.leads) {
    side.post_receives(row(kFinished));
    for (const Extent extent : row(kFinished)) side.expect(side.recv_cq(), extent.offset);
    side.post({side.request(IBV_WR_SEND, kReply)});
    return;
  }
  const std::vector<Request> list = requests(side, IBV_WR_SEND, extents);
  side.post_receives({kReply});
  arm(side.send_cq());
  side.post({list.front()});
  side.expect_event(side.send_cq());
  side.post({list.begin() + 1, list.end()});
  side.expect(side.recv_cq(), kReply.offset);
  settle();
  side.move_to(IBV_QPS_ERR);
  for (uint32_t at = 0; at < extents.size(); ++at) {
    side.expect(side.send_cq(), extents[at].offset,
                at < kFinished ? IBV_WC_SUCCESS : IBV_WC_WR_FLUSH_ERR);
  }
}

void check_flush_psn(Side& side) {
  side.open();
  flush_after_finished_sends(side, 0);
  side.reconnect();
  flush_after_finished_sends(side, 2);
}

// WQEs of several sizes, some unsignaled, go round the ring more than once. The provider drops a
// CQE whose offset is not that of a WQE, so a wrong guess shows as a missing completion.
void check_uc_send_offset(Side& side) {
  constexpr uint32_t kSges = 3;
  side.open({.type = IBV_QPT_UC, .sges = kSges});
  if (!side.leads) return;
  std::vector<Request> list = requests(side, IBV_WR_RDMA_WRITE, row(15));
  for (size_t at = 0; at < list.size(); ++at) {
    list[at].sges.resize(1 + at % kSges, ibv_sge(list[at].sges[0]));
    if (at % 2) list[at].wr.send_flags = 0;
  }
  for (int round = 0; round < 100; ++round) {
    side.post(list);
    for (const Request& request : list) {
      if (request.wr.send_flags) side.expect(side.send_cq(), request.wr.wr_id);
    }
  }
}

// No stock kernel gives a program a key that can be invalidated, so this names an ordinary MR's. A
// refusal by the responder shows that the request left as what it was meant to be.
void check_legacy_invalidate(Side& side) {
  setenv("MANA_WQE_FORMAT", "legacy", 1);
  side.open();
  Request request = side.request(IBV_WR_SEND_WITH_INV);
  if (!side.leads) {
    side.post_receives({{}});
    const ibv_wc completion = side.next(side.recv_cq());
    if (completion.status != IBV_WC_SUCCESS) {
      side.note = "the responder refused the key, which leaves the key's place in the WQE unproven";
      return;
    }
    require(completion.wc_flags & IBV_WC_WITH_INV, "it arrived as a plain SEND");
    require(completion.invalidated_rkey == side.mr()->rkey, "it arrived with another key");
    return;
  }
  request.wr.invalidate_rkey = request.wr.wr.rdma.rkey;
  side.post({request});
  const ibv_wc completion = side.next(side.send_cq());
  // Firmware without error CQEs gives a flush, and then only the other side can tell.
  constexpr ibv_wc_status kSent[] = {IBV_WC_SUCCESS, IBV_WC_REM_OP_ERR, IBV_WC_REM_INV_REQ_ERR,
                                     IBV_WC_REM_ACCESS_ERR, IBV_WC_WR_FLUSH_ERR};
  require(std::ranges::count(kSent, completion.status) != 0,
          fmt::format("the request ended with '{}' (vendor code {:#x})",
                      ibv_wc_status_str(completion.status), completion.vendor_err));
}

// The largest CQ that the provider offers is left unpolled until it holds far more completions
// than the 2,048 that firmware reports as its limit.
void check_large_cq(Side& side) {
  constexpr uint32_t kQps = 8;
  const std::vector<Extent> extents = row(std::min(side.terms.max_depth / 2, 1024u), 1);
  ibv_device_attr limits{};
  succeed(ibv_query_device(side.context(), &limits), "ibv_query_device");
  side.open({.depth = static_cast<uint32_t>(extents.size()),
             .recv_cq_entries = static_cast<uint32_t>(side.leads ? 1 : limits.max_cqe),
             .watches_recv_rings = !side.leads});
  for (uint32_t number = 0; number < kQps; ++number) {
    if (number > 0) side.open_another_qp();
    if (!side.leads) side.post_receives(extents);
    side.meet();
    if (!side.leads) continue;
    side.post(requests(side, IBV_WR_SEND, extents));
    for (const Extent extent : extents) side.expect(side.send_cq(), extent.offset);
  }
  side.meet();
  if (side.leads) return;

  std::map<uint32_t, uint32_t> received_by_qp;
  for (size_t left = kQps * extents.size(); left > 0; --left) {
    const ibv_wc completion = side.next(side.recv_cq());
    require(completion.status == IBV_WC_SUCCESS &&
                completion.wr_id == received_by_qp[completion.qp_num]++,
            "a receive failed, or completed out of turn");
  }
  side.note = fmt::format("{} entries, of which {} were used; the largest ring has {}",
                          limits.max_cqe, kQps * extents.size(), side.seen().cq_ring_entries_taken);
}

// The smallest ring holds 128, and a doorbell counts at most 255.
void check_deep_reads(Side& side) {
  const std::vector<Extent> extents = row(std::min(side.terms.max_depth, 600u));
  side.open({.depth = static_cast<uint32_t>(extents.size())});
  if (!side.leads) return;
  const int error = side.try_post(requests(side, IBV_WR_RDMA_READ, extents));
  require(error != ENOMEM, "the firmware refused a READ ring above 4 KiB");
  succeed(error, "ibv_post_send");
  for (const Extent extent : extents) side.expect(side.send_cq(), extent.offset);
  side.expect_arrived({0, extents.back().offset + extents.back().length});
}

void check_largest_message(Side& side) {
  const uint32_t length = std::clamp(side.terms.max_message_bytes, 1u, 16u << 20);
  side.open({.memory_bytes = length});
  transfer(side, IBV_WR_RDMA_WRITE, {0, length});
  side.note = fmt::format("{} bytes", length);
}

constexpr Extent kStream{0, 32 << 10};

void write_until_awaited(const Side& side) {
  for (int outstanding = 0; !side.is_awaited(); usleep(100)) {
    for (; outstanding < 8; ++outstanding) side.post({side.request(IBV_WR_RDMA_WRITE, kStream)});
    while (const std::optional<ibv_wc> completion = side.poll(side.send_cq())) {
      if (completion->status != IBV_WC_SUCCESS) return;
      --outstanding;
    }
  }
}

// The other side keeps writing, and retrying, while the leader's QP is stopped.
template <void (*Stop)(Side&)>
void check_quiet(Side& side) {
  side.open();
  if (!side.leads) return write_until_awaited(side);
  side.wait_until([&] { return !side.is_untouched(kStream); }, "the first WRITE");
  Stop(side);
  side.restore(kStream);
  settle();
  require(side.is_untouched(kStream), "the adapter wrote to memory after the QP had stopped");
}

void stop_by_modify(Side& side) {
  side.move_to(IBV_QPS_ERR);
}

void stop_by_destroy(Side& side) {
  side.destroy_qp();
}

// The provider does not know yet that the QP has failed, and so has not told the kernel.
void fail_unnoticed(Side& side) {
  arm(side.send_cq());
  side.post({bad_local_request(side)});
  side.await_any_event();
}

void check_doorbell_in_error(Side& side) {
  side.open();
  if (side.leads) {
    fail_unnoticed(side);
    side.post({side.request(IBV_WR_RDMA_WRITE)});
    settle();
    expect_failure(side, IBV_WC_LOC_PROT_ERR);
    side.expect(side.send_cq(), 0, IBV_WC_WR_FLUSH_ERR);
  }
  side.meet();
  require(side.is_untouched({}), "a QP in ERR carried out a request");
  side.reconnect();
  transfer(side, IBV_WR_SEND);
}

// Only a race rings for a QP in RESET: the adapter gets there before the provider's record does.
void post_during_reset(const Side& side) {
  std::atomic<bool> has_started = false;
  const std::jthread poster([&](const std::stop_token& stop) {
    while (!stop.stop_requested() && side.try_post({side.request(IBV_WR_SEND)}) == 0) {
      has_started = true;
      usleep(10);
    }
    has_started = true;
  });
  while (!has_started) std::this_thread::yield();
  side.move_to(IBV_QPS_RESET);
}

void check_doorbell_in_reset(Side& side) {
  side.open({.depth = 256});
  for (int round = 0; round < 8; ++round) {
    side.meet();
    if (side.leads) post_during_reset(side);
    side.reconnect();
    transfer(side, IBV_WR_SEND, {4096});
  }
}

void check_failed_qp_refuses(Side& side) {
  side.open();
  if (!side.leads) return;
  side.move_to(IBV_QPS_RTS);
  fail_unnoticed(side);
  ibv_qp_attr attr{.qp_state = IBV_QPS_RTS};
  require(ibv_modify_qp(side.qp(), &attr, IBV_QP_STATE) != 0, "the firmware accepted it");
}

}  // namespace

std::span<const Check> assumption_checks() {
  static constexpr Check kChecks[] = {
      {"flush-wake-up", kLibmana, check_flush_wake_up, "arming with a past index raises an event"},
      {"late-psn-arm", kLibmana, check_late_psn_arm, "arming a finished PSN reports at once"},
      {"flush-psn", kLibmana, check_flush_psn, "sends that finished before a move to ERR succeed"},
      {"cqe-budget", kLibmana, check_cqe_budget, "progress and errors take few CQEs"},
      {"large-cq", kLibmana, check_large_cq, "a CQ may exceed the kernel's limit"},
      {"legacy-invalidate", kLibmana, check_legacy_invalidate,
       "a legacy WQE can SEND with invalidate"},
      {"uc-send-offset", kLibmana | kUc, check_uc_send_offset, "a UC send's CQE names its WQE"},
      {"deep-reads", kLibmana, check_deep_reads, "READs can fill the send queue"},
      {"largest-message", kLibmana, check_largest_message, "a message may have 16 MiB"},
      {"quiet-after-error", kLibmana, check_quiet<fail_unnoticed>, "no DMA follows an error"},
      {"quiet-after-modify", kLibmana, check_quiet<stop_by_modify>, "no DMA follows a move to ERR"},
      {"quiet-after-destroy", kLibmana, check_quiet<stop_by_destroy>, "no DMA follows a destroy"},
      {"doorbell-in-error", kLibmana, check_doorbell_in_error, "a QP in ERR ignores doorbells"},
      {"doorbell-in-reset", kLibmana, check_doorbell_in_reset, "a QP in RESET ignores doorbells"},
      {"failed-qp-refuses", kLibmana, check_failed_qp_refuses, "a failed QP refuses RTS to RTS"}};
  return kChecks;
}

}  // namespace mana::check
