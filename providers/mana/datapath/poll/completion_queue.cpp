// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/poll/completion_queue.h"

#include <cerrno>

namespace mana {
namespace {

template <class Action>
MANA_INLINE auto visit(Tracker& tracker, Action action) {
  return tracker.side() == Tracker::kSend ? action(static_cast<SendTracker&>(tracker))
                                          : action(static_cast<RecvTracker&>(tracker));
}

template <class Action>
MANA_INLINE auto visit_source(Tracker& tracker, Action action) {
  return tracker.source() ? action(*tracker.source()) : visit(tracker, action);
}

}  // namespace

[[gnu::noinline]] int CompletionQueue::lock_and_poll(int capacity, ibv_wc* completions) {
  if (MANA_UNLIKELY(wants_attention() || capacity <= 0))
    return poll_with_attention(capacity, completions);
  lock_.lock();
  if (wants_attention() || !take_sole_completion(*completions)) {
    return poll_healthy_and_unlock(capacity, {completions, capacity});
  }
  if (capacity != 1 && !rings_.first()->empty()) {
    return poll_healthy_and_unlock(capacity, {completions + 1, capacity - 1});
  }
  lock_.unlock();
  return 1;
}

[[gnu::noinline]] int CompletionQueue::poll_healthy_and_unlock(int capacity, Completions out) {
  if (MANA_UNLIKELY(!take_from_healthy_qps(out))) return poll_any_and_unlock(capacity, out);
  lock_.unlock();
  return capacity - int(out.room);
}

// An empty poll takes no lock even if the CQ has several rings.
[[gnu::noinline]] int CompletionQueue::poll_with_attention(int capacity, ibv_wc* completions) {
  if (idle_in_several_rings()) return 0;
  lock_.lock();
  if (capacity <= 0) return poll_any_and_unlock(0, {completions, 0});
  return poll_healthy_and_unlock(capacity, {completions, capacity});
}

MANA_INLINE bool CompletionQueue::take_staged_message(const gdma::Cqe& cqe, ibv_wc& wc) {
  const QueueName name = QueueName::in(cqe.trailer);
  Tracker* tracker = routes_[Tracker::kRecv].find_direct(name, name.for_source());
  return tracker && tracker->source()->try_take_message(cqe, wc);
}

// Staging makes a CQ add rings, so this shortcut reads them all. It returns false if the general
// way must follow.
MANA_INLINE bool CompletionQueue::take_staged_messages(Completions& out) {
  CqRing* ring = rings_.first();
  if (attention_.reasons() != (ring->next_ring() ? uint32_t{Attention::kMoreRings} : 0))
    return false;
  ibv_wc* next = out.next;
  ibv_wc* const end = next + out.room;
  while (next != end) {
    const gdma::Cqe* cqe;
    const CqRing::Slot slot = ring->peek(cqe);
    if (MANA_UNLIKELY(slot != CqRing::Slot::kNew)) {
      if (slot == CqRing::Slot::kEmpty && (ring = ring->next_ring())) continue;
      break;
    }
    cpu::order_reads_from_device();
    if (MANA_UNLIKELY(ring->is_last(*cqe) || !take_staged_message(*cqe, *next))) break;
    ring->advance(*cqe);
    ++next;
  }
  out = {next, end - next};
  return out.full() || !ring;
}

[[gnu::noinline]] int CompletionQueue::poll_any_and_unlock(int capacity, Completions out) {
  const int error = staged_count_ != 0 && take_staged_messages(out) ? 0 : take_from_any_qp(out);
  lock_.unlock();
  return out.room == capacity ? -error : capacity - int(out.room);
}

// While there is a backlog new CQEs join it, so neither they nor a flush can starve the other.
int CompletionQueue::take_from_any_qp(Completions& out) {
  // Only a poll clears this, so no poller mistakes a ring that has just left for the only one.
  if (!rings_.first()->next_ring()) attention_.clear(Attention::kMoreRings);
  // First as well as last, or QPs that fill every poll would keep a failure from ever showing.
  if (!out.full() && !failures_.empty()) run_failure_handler();
  do {
    if (attention_.reasons() & Attention::kAlerts) follow_alerts();
    read_rings([&](const gdma::Cqe& cqe) MANA_INLINE_LAMBDA {
      if (staged_count_ != 0 && backlog_.empty() && !out.full() &&
          take_staged_message(cqe, *out.next)) {
        out.take();
      } else if (Tracker* tracker = apply(cqe)) {
        if (!(backlog_.empty() && serve(*tracker, out))) postpone(*tracker);
      }
      return !out.full() || attention_.reasons();
    });
    if (!backlog_.empty()) serve_backlog(out);
  } while (!out.full() && run_failure_handler());
  return poll_error_;
}

void CompletionQueue::fail_polls(int error) {
  poll_error_ = error;
  attention_.raise(Attention::kBroken);
}

// Gives each new CQE to `take`, which says whether to go on.
template <class Take>
MANA_INLINE void CompletionQueue::read_rings(Take take) {
  if (poll_error_) return;
  for (CqRing* ring = rings_.first(); ring; ring = ring->next_ring()) {
    // One lap covers all that was there at the start, and ends however fast more arrives.
    for (uint32_t left = ring->entry_count(); left != 0; --left) {
      const gdma::Cqe* cqe;
      const CqRing::Slot slot = ring->peek(cqe);
      if (slot == CqRing::Slot::kEmpty) break;
      if (slot != CqRing::Slot::kNew) return fail_polls(EOVERFLOW);
      cpu::order_reads_from_device();
      const bool go_on = take(*cqe);
      ring->is_last(*cqe) ? notifier_.start_lap(*ring) : ring->advance(*cqe);
      if (!go_on) return;
    }
  }
}

void CompletionQueue::absorb_rings() {
  read_rings([this](const gdma::Cqe& cqe) {
    if (Tracker* tracker = apply(cqe)) postpone(*tracker);
    return true;
  });
}

// An error belongs to the side that owns the queue: a READ's to the sender, although it names an
// RQ. For the rest the type decides, since it is not public which of a QP's ids each of them
// carries.
MANA_INLINE Tracker* CompletionQueue::route(gdma::CqeType type, QueueName name) const {
  using enum gdma::CqeType;
  if (type == kError) {
    for (const RouteTable& routes : routes_) {
      Tracker* tracker = routes.find(name);
      if (tracker && tracker->owns(name)) return tracker;
    }
    return nullptr;
  }
  const bool sent = type == kPsnProgress || name.is_sq();
  return routes_[sent ? Tracker::kSend : Tracker::kRecv].find(name);
}

MANA_INLINE Tracker* CompletionQueue::apply(const gdma::Cqe& cqe) {
  const QueueName name = QueueName::in(cqe.trailer);
  Tracker* tracker = route(gdma::cqe_header::Type::get(cqe.header), name);
  if (!tracker || !visit(*tracker, [&](auto& side) { return side.apply(cqe, name); })) {
    return nullptr;
  }
  note_any_failure(*tracker);
  return tracker;
}

// A source can find an error that the adapter did not.
MANA_INLINE bool CompletionQueue::serve(Tracker& tracker, Completions& out) {
  const bool fitted = visit_source(tracker, [&](auto& source) { return source.serve(out); });
  if (tracker.source()) note_any_failure(tracker);
  return fitted;
}

MANA_INLINE void CompletionQueue::note_any_failure(Tracker& tracker) {
  if (MANA_LIKELY(!tracker.saw_error() || tracker.stopped())) return;
  failures_.push_back(tracker);
  attention_.raise(Attention::kFailures);
}

void CompletionQueue::leave_backlog(Tracker& tracker) {
  backlog_.remove(tracker);
  if (backlog_.empty()) attention_.clear(Attention::kBacklog);
}

void CompletionQueue::follow_alerts() {
  notifier_.take_alerts([this](Tracker& tracker) {
    visit(tracker, [](auto& side) { side.follow_alert(); });
    postpone(tracker);
  });
}

void CompletionQueue::serve_backlog(Completions& out) {
  while (Tracker* tracker = backlog_.pop_front()) {
    const bool had_room = !out.full();
    if (serve(*tracker, out)) continue;
    if (had_room) {
      backlog_.push_back(*tracker);
    } else {
      backlog_.push_front(*tracker);
    }
    return;
  }
  attention_.clear(Attention::kBacklog);
}

// The handler makes a system call, so other pollers carry on meanwhile. A tracker stays listed
// until its QP has stopped, since the handler gives up rather than wait for another thread's verb.
// Returns whether one has.
bool CompletionQueue::run_failure_handler() {
  Tracker* tracker = failures_.pop_front();
  while (tracker && tracker->stopped()) tracker = failures_.pop_front();
  if (!tracker) {
    attention_.clear(Attention::kFailures);
    return false;
  }
  failures_.push_back(*tracker);
  const FailureHandler handler = tracker->pin();
  lock_.unlock();
  handler.call(handler.owner);
  const bool stopped = tracker->stopped();
  tracker->unpin();
  lock_.lock();
  return stopped;
}

void CompletionQueue::add_ring(CqRing& ring) {
  const Guard guard(lock_);
  notifier_.add_ring(ring);
}

void CompletionQueue::remove_ring(CqRing& ring) {
  const Guard guard(lock_);
  notifier_.remove_ring(ring);
}

bool CompletionQueue::reserve_route(Tracker::Side side) {
  const auto wanted = [&] {
    const Guard guard(lock_);
    return routes_[side].buckets_wanted();
  };
  const uint32_t count = wanted();
  if (count == 0) return true;
  auto buckets = make_zeroed_array<RouteTable::Bucket>(count);
  if (!buckets) return false;
  const Guard guard(lock_);
  if (routes_[side].buckets_wanted() == count) routes_[side].grow(buckets, count);
  return true;
}

void CompletionQueue::attach(Tracker& tracker) {
  const Guard guard(lock_);
  absorb_rings();
  routes_[tracker.side()].insert(tracker);
  if (tracker.source()) ++staged_count_;
}

void CompletionQueue::detach(Tracker& tracker) {
  const Guard guard(lock_);
  absorb_rings();
  routes_[tracker.side()].remove(tracker);
  if (tracker.source()) --staged_count_;
  forget(tracker);
}

void CompletionQueue::reset(Tracker& tracker) {
  const Guard guard(lock_);
  tracker.hold_doorbells(true);
  absorb_rings();
  forget(tracker);
}

void CompletionQueue::forget(Tracker& tracker) {
  if (tracker.source()) tracker.source()->reset();
  visit(tracker, [](auto& side) { side.reset(); });
  notifier_.forget(tracker);
  leave_backlog(tracker);
  failures_.remove(tracker);
  if (failures_.empty()) attention_.clear(Attention::kFailures);
}

void CompletionQueue::hold_doorbells(SendTracker& tracker, bool hold) {
  const Guard guard(lock_);
  hold ? tracker.hold_doorbells(true) : tracker.release_doorbells();
}

bool CompletionQueue::holds_more_than(uint32_t count) {
  const Guard guard(lock_);
  follow_alerts();
  absorb_rings();
  uint64_t found = 0;
  for (Tracker& tracker : backlog_) {
    found += visit_source(tracker, [](auto& source) { return source.count_completions(); });
    if (found > count) return true;
  }
  return false;
}

}  // namespace mana
