// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/fault/simulation.h"

#include <algorithm>

#include "tests/fault/end.h"
#include "tests/support/print.h"

namespace mana::test::fault {
namespace {

constexpr uint32_t kMaxRoundsToRest = 100'000;

class Simulation {
 public:
  Simulation(uint64_t seed, Journal& journal);
  void run();

 private:
  struct Action {
    void (Simulation::*perform)();
    uint32_t weight;
  };

  // What a step may do.
  void post_sends();
  void post_receives();
  void run_machine();
  void poll_some();
  void arm_some();
  void take_events();
  void audit_sleepers();
  void audit_progress();
  void mend_link();
  void cause_mishap();

  void finish_unpolled(End& end);
  void finish();
  void come_to_rest();
  void drain(End& end);
  bool serve_all();
  size_t poll(Poller& poller, uint32_t most);
  void book(const Poller& poller, const ibv_wc& wc);
  void audit_sleeper(Poller& poller);
  void check_machine();

  End& any_end() { return ends_[random_.below(ends_.size())]; }
  End& peer_of(const End& end);
  End* find_end(uint32_t qp_number);
  Poller& any_poller() { return pollers_[random_.below(pollers_.size())]; }

  Journal& journal_;
  Random random_;
  Scenario scenario_{random_};
  std::shared_ptr<Arena> arena_ = std::make_shared<Arena>();
  sim::FaultyWire wire_{scenario_.wire};
  size_t traced_lines_ = 0;
  bool rang_ = false;
  ReportsByQp reports_;
  Rig rig_;
  Device device_ = rig_.open();
  std::deque<Domain> domains_;
  std::deque<Poller> pollers_;
  std::optional<SharedBuffers> shared_;
  std::deque<End> ends_;  // those of a link are neighbours
};

Simulation::Simulation(uint64_t seed, Journal& journal)
    : journal_(journal),
      random_(seed),
      rig_({.profile = scenario_.profile,
            .extended_format = scenario_.extended_format,
            .trace = journal.verbose(),
            .adapter = scenario_.adapter,
            .wire = &wire_,
            .memory = arena_}) {
  if (journal.verbose()) journal.note("{}", scenario_.describe());
  rig_.observe_doorbells([this](const Doorbell&) {
    rang_ = true;
    if (scenario_.eager) rig_.settle();
  });
  rig_.observe_cqes(
      [this](const sim::QueueIds& qp, const gdma::Cqe& cqe) { reports_[qp.recv].add(qp, cqe); });
  domains_.emplace_back(make_pd(device_), *arena_);
  if (scenario_.profile == sim::Profile::kProposed) {
    domains_.emplace_back(Pd(checked(manadv_alloc_fmr_pd(device_.context()), "an FMR PD")),
                          *arena_);
  }

  std::vector<uint32_t> depths(scenario_.cqs.size());
  for (const LinkShape& link : scenario_.links) {
    for (const EndShape& end : link) {
      depths[end.send_cq] += end.qp.send_depth;
      depths[end.recv_cq] += end.qp.recv_depth;
    }
  }
  for (size_t i = 0; i < depths.size(); ++i)
    pollers_.emplace_back(device_, scenario_.cqs[i], depths[i]);

  if (scenario_.srq) {
    shared_.emplace(Planner::Setting{*scenario_.srq, domains_.front(), *arena_, random_,
                                     scenario_.flaws_per_mille},
                    scenario_.longest_shared_message_bytes, journal_);
  }
  const World world{scenario_, random_, journal_, *arena_,
                    reports_,  rig_,    device_,  shared_ ? &*shared_ : nullptr};
  for (const LinkShape& link : scenario_.links) {
    for (const EndShape& end : link) {
      ends_.emplace_back(world, end, domains_[end.registers], pollers_[end.send_cq],
                         pollers_[end.recv_cq]);
    }
    End::connect(ends_[ends_.size() - 2], ends_.back());
  }
}

// Each seed has its own mix, so that some starve the receives, some seldom poll, and so on.
void Simulation::run() {
  Action actions[] = {{&Simulation::post_sends, 20},    {&Simulation::post_receives, 10},
                      {&Simulation::run_machine, 20},   {&Simulation::poll_some, 15},
                      {&Simulation::arm_some, 4},       {&Simulation::take_events, 5},
                      {&Simulation::audit_sleepers, 3}, {&Simulation::audit_progress, 2},
                      {&Simulation::mend_link, 8}};
  uint32_t total = 0;
  for (Action& action : actions) total += action.weight *= pick(random_, {1, 4, 4, 10});

  for (uint32_t step = 0; step < scenario_.steps; ++step) {
    if (random_.below(1000) < scenario_.mishaps_per_mille) cause_mishap();
    const Action* action = actions;
    for (uint32_t lot = random_.below(total); lot >= action->weight; ++action)
      lot -= action->weight;
    (this->*action->perform)();
    check_machine();
  }
  finish();
}

void Simulation::post_sends() {
  End& end = any_end();
  if (end.ledger().closed()) return;
  const size_t count = random_.one_in(20) ? end.shape().qp.send_depth + 1 : random_.between(1, 5);
  for (size_t i = end.planner().drafts.size(); i < count; ++i) end.planner().plan();
  random_.one_in(10) ? end.post_in_vain(count) : void(end.post_drafts(count));
}

void Simulation::post_receives() {
  End& end = any_end();
  if (end.ledger().closed()) return;
  end.post_receives(random_.one_in(10) ? end.shape().qp.recv_depth : random_.between(1, 6));
}

void Simulation::run_machine() {
  if (random_.one_in(4)) return void(rig_.step());
  for (uint32_t times = random_.between(1, 8); times > 0 && rig_.advance();) --times;
}

void Simulation::poll_some() {
  Poller& poller = any_poller();
  if (!poller.asleep()) poll(poller, pick(random_, {1, 1, 2, 7, 32}));
}

void Simulation::arm_some() {
  Poller& poller = any_poller();
  if (!poller.asleep()) poller.arm();
}

void Simulation::take_events() {
  while (const std::optional<ibv_async_event> event = device_.try_event()) {
    if (event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED) {
      journal_.note("QP {:#x} has reached its last WQE", event->element.qp->qp_num);
      journal_.count(Seen::kLastWqe);
      find_end(event->element.qp->qp_num)->ledger().note_last_wqe_event();
      continue;
    }
    expect(event->event_type == IBV_EVENT_QP_FATAL, "event {} was raised", int(event->event_type));
    journal_.note("QP {:#x} gets the fatal event", event->element.qp->qp_num);
    find_end(event->element.qp->qp_num)->ledger().note_fatal_event();
  }
  rig_.adapter();  // takes in the doorbells that wake a sleeper
  for (Poller& poller : pollers_) journal_.count(Seen::kWakeUp, poller.take_events());
}

void Simulation::audit_sleepers() {
  for (Poller& poller : pollers_) audit_sleeper(poller);
}

// An adapter that fires only for new CQEs leaves no way to announce a flush, or a buffer for a
// waiting message, so there the sleeper gives up waiting. It must still be woken for all else.
void Simulation::audit_sleeper(Poller& poller) {
  take_events();
  if (!poller.asleep()) return;
  for (const ibv_wc& wc : poller.poll(1, false)) {
    const bool from_srq = wc.wr_id % 2 == 1 && find_end(wc.qp_num)->shape().uses_srq;
    expect(!scenario_.adapter.behaviour.fires_without_new_cqe &&
               (wc.status != IBV_WC_SUCCESS || from_srq),
           "no event woke a sleeper for {}", to_string(wc));
    journal_.count(Seen::kUnannouncedFlush);
    poller.stop_waiting();
    book(poller, wc);
  }
}

// What the adapter has finished must be reported, however long later requests take. The first
// report may be an old one, so it can take a second.
void Simulation::audit_progress() {
  journal_.note("audit");
  std::vector<uint64_t> finished;
  for (const End& end : ends_) finished.push_back(end.ask_adapter().sent_messages);
  for (int reports = 0; reports < 2; ++reports) {
    serve_all();
    rig_.run_for(scenario_.adapter.behaviour.progress_delay);
  }
  serve_all();
  for (size_t i = 0; i < ends_.size(); ++i) {
    if (ends_[i].ledger().is_running()) ends_[i].ledger().expect_reported(finished[i]);
  }
}

// Either in good order or abruptly, with completions unpolled.
void Simulation::mend_link() {
  End& a = any_end();
  End& b = peer_of(a);
  if (a.ledger().is_running() && b.ledger().is_running()) return;
  const bool orderly = random_.one_in(2);
  for (End* end : {&a, &b}) {
    if (orderly) drain(*end);
    random_.one_in(2) ? end->reset() : end->replace();
  }
  // RoCE cannot tell an old connection's packets from a new one's.
  rig_.run_for(scenario_.wire.delay + scenario_.wire.reorder_window);
  // Otherwise a fatal event of the old connection may be read during the new one.
  if (random_.one_in(2)) take_events();
  End::connect(a, b);
}

void Simulation::cause_mishap() {
  End& end = any_end();
  if (end.ledger().closed()) return;
  if (random_.one_in(2)) finish_unpolled(end);
  (end.*pick(random_, {&End::move_to_error, &End::inject_fatal, &End::reset, &End::replace}))();
}

// The adapter reports once for each arm, and only a poll arms it again. So requests that finish one
// after another leave it with progress that it has not reported.
void Simulation::finish_unpolled(End& end) {
  End& peer = peer_of(end);
  for (uint32_t left = random_.between(2, 4); left > 0; --left) {
    if (!peer.ledger().closed()) peer.post_receives(1);
    if (end.planner().drafts.empty()) end.planner().plan();
    end.post_drafts(1);
    rig_.run_for(2 * scenario_.wire.delay);
  }
}

// On a sound wire every link that still works must carry one more message, whatever it has lost.
void Simulation::finish() {
  journal_.note("the wire heals");
  wire_.set_faults({.delay = scenario_.wire.delay});
  for (End& end : ends_) end.planner().stop_flaws();
  if (shared_) shared_->stop_flaws();
  come_to_rest();
  for (End& end : ends_) {
    if (end.ledger().closed()) continue;
    const Request& marker = end.planner().plan_marker();
    come_to_rest();
    expect(marker.delivered || !end.ledger().is_running() || !peer_of(end).ledger().is_running(),
           "QP {:#x} no longer reaches its peer", end.number());
  }
  for (End& end : ends_) end.ledger().expect_nothing_due();
  for (End& end : ends_) drain(end);
  check_machine();

  const sim::Counters& counters = rig_.adapter().counters(1);
  journal_.count(Seen::kResend, counters.requester_timeout + counters.requester_oos_nak);
  journal_.count(Seen::kRnr, counters.requester_rnr_nak);
  journal_.absorb(counters.tx_packets);
}

// Runs as an event-driven application would, until nothing moves.
void Simulation::come_to_rest() {
  for (uint32_t round = 0; round < kMaxRoundsToRest; ++round) {
    bool moved = serve_all();
    for (End& end : ends_) {
      if (end.ledger().closed()) continue;
      while (end.post_drafts(1) > 0) moved = true;
      if (end.shape().uses_srq || end.ledger().open_receives() > 0 || end.ledger().saw_failure())
        continue;
      end.post_receives(4);
      moved = true;
    }
    moved |= shared_ && shared_->post(4) > 0;
    moved |= rig_.advance();
    check_machine();
    // A PSN arm can bring a CQE after its CQ was served, with no step of the machine.
    if (!std::exchange(rang_, false) && !moved) return;
  }
  expect(false, "the machine never comes to rest");
}

// No time passes: a drain needs nothing from the peer.
void Simulation::drain(End& end) {
  if (end.ledger().closed()) return;
  end.move_to_error();
  serve_all();
  end.planner().drafts.clear();
  end.planner().plan_marker();
  expect(end.post_drafts(1) == 1, "QP {:#x} has no room for a marker", end.number());
  end.post_receives(1);
  serve_all();
  end.ledger().expect_drained();
}

// Polls until every CQ is empty or slept on. Returns whether anything happened.
bool Simulation::serve_all() {
  bool served = false;
  for (bool again = true; std::exchange(again, false);) {
    take_events();
    for (Poller& poller : pollers_) {
      if (!scenario_.adapter.behaviour.fires_without_new_cqe) audit_sleeper(poller);
      if (poller.asleep()) continue;
      poller.arm();
      const uint32_t most = pick(random_, {1, 3, 16});
      for (size_t count = most; count == most;) {
        count = poll(poller, most);
        served |= count > 0;
        again |= count > 0 || poller.asleep();
      }
    }
  }
  return served;
}

size_t Simulation::poll(Poller& poller, uint32_t most) {
  const std::vector completions = poller.poll(most, !random_.one_in(4));
  for (const ibv_wc& wc : completions) book(poller, wc);
  return completions.size();
}

void Simulation::book(const Poller& poller, const ibv_wc& wc) {
  if (journal_.verbose()) journal_.note("polled {}", to_string(wc));
  journal_.absorb(wc.wr_id + wc.status + rig_.clock().now().count());
  try {
    End* end = find_end(wc.qp_num);
    expect(end != nullptr, "there is no such QP");
    end->book(poller, wc);
  } catch (const std::runtime_error& error) {
    expect(false, "{}: {}", to_string(wc), error.what());
  }
}

void Simulation::check_machine() {
  for (; traced_lines_ < rig_.adapter_trace().size(); ++traced_lines_) {
    journal_.note("    adapter: {}", rig_.adapter_trace()[traced_lines_]);
  }
  if (!rig_.violations().empty()) expect(false, "{}", rig_.violations().front());
  expect(arena_->trespass().empty(), "{}", arena_->trespass());
}

End& Simulation::peer_of(const End& end) {
  size_t index = 0;
  while (&ends_[index] != &end) ++index;
  return ends_[index ^ 1];
}

End* Simulation::find_end(uint32_t qp_number) {
  const auto found = std::ranges::find(ends_, qp_number, &End::number);
  return found == ends_.end() ? nullptr : &*found;
}

}  // namespace

void simulate(uint64_t seed, Journal& journal) {
  Simulation(seed, journal).run();
}

}  // namespace mana::test::fault
