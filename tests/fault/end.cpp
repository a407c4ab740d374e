// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/fault/end.h"

#include <algorithm>

#include "tests/fault/posting.h"
#include "tests/support/print.h"

namespace mana::test::fault {

End::End(const World& world, const EndShape& shape, const Domain& domain, Poller& send_cq,
         Poller& recv_cq)
    : world_(world), shape_(shape), domain_(domain), send_cq_(send_cq), recv_cq_(recv_cq) {
  send_cq.make_room(shape.qp.send_depth);
  recv_cq.make_room(shape.qp.recv_depth);
  create_qp();
  if (shape.qp.type == IBV_QPT_UD) {
    ibv_ah_attr route = route_to(qp_->address().gid, {});
    ah_.reset(checked(ibv_create_ah(domain.pd.get(), &route), "ibv_create_ah"));
  }
}

void End::create_qp() {
  QpOptions options = shape_.qp;
  if (shared()) options.srq = shared()->get();
  qp_.emplace(world_.device, domain_.pd.get(), send_cq_.get(), recv_cq_.get(), options);
}

void End::connect(End& a, End& b) {
  const World& world = a.world_;
  const Path path = draw_path(world.random, world.scenario);
  Path from_a = path;
  Path from_b = path;
  from_a.psn = draw_psn(world.random);
  from_b.psn = draw_psn(world.random);
  world.journal.note(
      "connect {:#x} and {:#x}: PSNs {:#x} and {:#x}, MTU {}, retry {}, RNR retry {}", a.number(),
      b.number(), from_a.psn, from_b.psn, 128 << path.mtu, path.retry_count, path.rnr_retry);
  a.begin_life(path);
  b.begin_life(path);
  a.connect_to(b, from_a, from_b);
  b.connect_to(a, from_b, from_a);
}

void End::connect_to(End& peer, const Path& outward, const Path& inward) {
  ledger().set_peer(peer.ledger());
  planner().set_peer(peer.planner(), ah_.get(), peer.number(), outward.qkey);
  if (world_.random.one_in(2)) post_receives(shape_.qp.recv_depth);
  qp_->modify(to_rtr(peer.qp_->address(), inward, shape_.qp.type));
  qp_->modify(to_rts(outward, shape_.qp.type));
}

void End::begin_life(const Path& path) {
  qp_->modify(to_init(path, shape_.qp.type));
  const Scenario& scenario = world_.scenario;
  Reports& reports = world_.reports[number()] = {};
  lives_.push_back(
      {Ledger({.qp_number = number(),
               .type = shape_.qp.type,
               .faulty_wire = scenario.wire_is_faulty(),
               .finite_rnr_retry = path.rnr_retry < 7,
               .error_cqes = scenario.adapter.features.error_cqes,
               .flush_cqes =
                   scenario.adapter.features.error_cqes && scenario.adapter.behaviour.flush_cqes,
               .prompt_progress = scenario.adapter.behaviour.progress_delay.count() == 0,
               .ask_adapter = [this] { return ask_adapter(); },
               .shared = shared()},
              reports, world_.arena, world_.journal),
       Planner({shape_, domain_, world_.arena, world_.random, scenario.flaws_per_mille})});
}

void End::end_life() {
  if (ledger().closed()) return;
  ledger().close();
  planner().free_regions();
}

std::vector<Request*> End::first_drafts(size_t most) {
  const std::deque<Request*>& drafts = planner().drafts;
  return {drafts.begin(), drafts.begin() + ptrdiff_t(std::min(most, drafts.size()))};
}

size_t End::post_drafts(size_t most) {
  const std::vector requests = first_drafts(most);
  if (requests.empty()) return 0;
  const bool as_batch = draws_batch();
  const Posted posted = post(requests, as_batch);
  if (posted.error) expect_full(requests, as_batch, posted);
  return posted.accepted;
}

void End::post_in_vain(size_t most) {
  std::vector requests = first_drafts(most);
  const bool as_batch = draws_batch();
  if (as_batch && world_.random.one_in(2)) {
    world_.journal.note("QP {:#x} aborts a batch of {}", number(), requests.size());
    world_.journal.count(Seen::kAbort);
    return abort_batch(*qp_, requests);
  }
  Request malformed = planner().malformed(qp_->granted().max_send_sge + 1);
  const size_t position = world_.random.below(requests.size() + 1);
  requests.insert(requests.begin() + ptrdiff_t(position), &malformed);
  const Posted posted = post(requests, as_batch);
  const bool refused = posted.error == EINVAL && posted.accepted == (as_batch ? 0 : position);
  if (!refused) expect_full(requests, as_batch, posted);
}

Posted End::post(std::span<Request* const> requests, bool as_batch) {
  for (const Request* request : requests) ledger().lend(*request);
  Posted posted{};
  if (as_batch) {
    posted.error = post_batch(*qp_, requests);
    posted.accepted = posted.error ? 0 : requests.size();
  } else {
    posted = post_list(*qp_, requests);
  }
  world_.journal.note("QP {:#x} posts a {} of {}: {}", number(), as_batch ? "batch" : "list",
                      requests.size(), posted.error);
  for (Request* request : requests.first(posted.accepted)) {
    expect(request->id() != 0, "a request with too many SGEs was accepted");
    world_.journal.note("  {:#x}: opcode {}, flags {:#x}, {} bytes, flaw {}", request->id(),
                        int(request->opcode()), request->send.wr.send_flags,
                        request->payload.size(), int(request->flaw));
    ledger().accept(*request);
    planner().drafts.pop_front();
  }
  for (const Request* request : requests.subspan(posted.accepted)) ledger().recall(*request);
  return posted;
}

// Where firmware grants only one page for the destinations of READs, they can run out of room
// early.
void End::expect_full(std::span<Request* const> requests, bool as_batch, Posted posted) {
  const std::span refused = as_batch ? requests : requests.subspan(posted.accepted, 1);
  const size_t wanted = ledger().open_sends() + refused.size();
  const bool reads_may_be_full = world_.scenario.adapter.limits.max_read_ring_bytes == kPageBytes &&
                                 wanted > kPageBytes / 256 &&
                                 std::ranges::any_of(refused, &Request::reads);
  expect(posted.error == ENOMEM && (wanted > qp_->granted().max_send_wr || reads_may_be_full),
         "QP {:#x} refused a post with {} while {} requests were open", number(),
         errno_name(posted.error), ledger().open_sends());
  world_.journal.count(Seen::kFullQueue);
}

// They are booked first, since the adapter may fill them at once.
void End::post_receives(size_t count) {
  if (shared()) return void(shared()->post(count));
  count = std::min(count, shape_.qp.recv_depth - ledger().open_receives());
  if (count == 0) return;
  std::vector<Recv> chain;
  while (chain.size() < count) {
    Receive& receive = lives_.back().receives.emplace_back(planner().plan_receive());
    world_.journal.note("QP {:#x} posts receive {:#x}: {} bytes, bad key {}", number(),
                        receive.id(), receive.area.size(), receive.bad_key);
    ledger().accept(receive);
    chain.push_back(receive.recv);
  }
  qp_->post(std::move(chain));
}

void End::move_to_error() {
  world_.journal.note("QP {:#x} moves to ERR", number());
  ledger().note_move_to_error();
  qp_->move_to(IBV_QPS_ERR);
}

// The adapter refuses if the QP has failed already.
void End::inject_fatal() {
  world_.journal.note("QP {:#x} is struck by a fatal error", number());
  if (world_.rig.adapter().inject_fatal(number())) ledger().note_stop();
}

void End::reset() {
  world_.journal.note("QP {:#x} is reset", number());
  qp_->move_to(IBV_QPS_RESET);
  end_life();
}

void End::replace() {
  const uint32_t old_number = number();
  qp_.reset();
  end_life();
  create_qp();
  world_.journal.note("QP {:#x} is destroyed, and {:#x} created", old_number, number());
  if (number() == old_number) world_.journal.count(Seen::kReusedNumber);
}

void End::book(const Poller& from, const ibv_wc& wc) {
  expect(&from == (wc.wr_id % 2 == 0 ? &send_cq_ : &recv_cq_), "it came from the wrong CQ");
  const bool had_failed = ledger().saw_failure();
  ledger().book(wc);
  expect(had_failed || !ledger().saw_failure() || state() == IBV_QPS_ERR, "the QP is not in ERR");
}

sim::QpStatus End::ask_adapter() const {
  const std::vector all = world_.rig.adapter().qps();
  return *std::ranges::find(all, number(), &sim::QpStatus::number);
}

}  // namespace mana::test::fault
