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

bool serve(Tracker& tracker, Completions& out) {
  return visit(tracker, [&](auto& side) { return side.serve(out); });
}

}  // namespace

MANA_INLINE void CompletionQueue::consume(CqRing& ring) {
  if (ring.advance()) [[unlikely]] {
    notifier_.disarm(ring);
  }
}

// Progress and plain messages go straight to the caller's array. The first CQE of any other kind,
// or anything that wants attention, hands the rest of the poll to poll_backlog().
MANA_INLINE int CompletionQueue::poll_first_ring(int capacity, ibv_wc* completions) {
  using enum gdma::CqeType;
  Completions out{completions, completions + std::max(capacity, 0)};
  if (attention_.reasons()) [[unlikely]] {
    return poll_backlog(completions, out);
  }
  while (!out.full()) {
    const CqRing::Slot slot = ring_.peek();
    if (slot == CqRing::Slot::kEmpty) break;
    if (slot != CqRing::Slot::kNew) [[unlikely]] {
      return poll_backlog(completions, out);
    }
    cpu::order_reads_from_device();
    const gdma::Cqe& cqe = ring_.next();
    const gdma::CqeType type = gdma::cqe_header::Type::get(cqe.header);
    const QueueName name = QueueName::in(cqe.trailer);

    if (type == kPsnProgress) {
      auto* sender = static_cast<SendTracker*>(routes_[Tracker::kSend].find_direct(name));
      if (!sender) [[unlikely]] {
        return poll_backlog(completions, out);
      }
      if (!sender->take_progress(cqe, out)) [[unlikely]] {
        postpone(*sender);
        consume(ring_);
        return out.full() ? capacity : poll_backlog(completions, out);
      }
    } else {
      auto* receiver = static_cast<RecvTracker*>(routes_[Tracker::kRecv].find_direct(name));
      if (receiver && type == kSend) [[likely]] {
        receiver->take_message(cqe, kSend, out);
      } else if (receiver && type == kWriteImm) {
        receiver->take_message(cqe, kWriteImm, out);
      } else if (receiver && type == kSendImm) {
        receiver->take_message(cqe, kSendImm, out);
      } else {
        return poll_backlog(completions, out);
      }
    }
    consume(ring_);
  }
  return int(out.next - completions);
}

int CompletionQueue::lock_and_poll(int capacity, ibv_wc* completions) {
  if (attention_.reasons() && only_has_idle_rings()) [[unlikely]] {
    return 0;
  }
  const Guard guard(lock_);
  return poll_first_ring(capacity, completions);
}

int CompletionQueue::poll_locked(int capacity, ibv_wc* completions) {
  return poll_first_ring(capacity, completions);
}

bool CompletionQueue::only_has_idle_rings() const {
  for (const CqRing* ring = &ring_; ring; ring = ring->next_ring()) {
    if (ring->peek() != CqRing::Slot::kEmpty) return false;
  }
  return attention_.reasons() == Attention::kMoreRings;
}

// New CQEs join the backlog before it is served, so neither they nor a flush can starve the other.
[[gnu::noinline]] int CompletionQueue::poll_backlog(ibv_wc* first, Completions out) {
  do {
    if (attention_.reasons() & Attention::kAlerts) notifier_.move_alerts_to(backlog_);
    absorb_rings();
    serve_backlog(out);
  } while (!out.full() && run_failure_handler());

  return out.next == first ? -poll_error_ : int(out.next - first);
}

void CompletionQueue::fail_polls(int error) {
  poll_error_ = error;
  attention_.raise(Attention::kBroken);
}

void CompletionQueue::absorb_rings() {
  if (poll_error_) return;
  for (CqRing* ring = &ring_; ring; ring = ring->next_ring()) {
    // One lap covers all that was there at the start, and ends however fast more arrives.
    for (uint32_t left = ring->entry_count(); left != 0; --left) {
      const CqRing::Slot slot = ring->peek();
      if (slot == CqRing::Slot::kEmpty) break;
      if (slot != CqRing::Slot::kNew) return fail_polls(EOVERFLOW);
      cpu::order_reads_from_device();
      if (Tracker* tracker = apply(ring->next())) postpone(*tracker);
      consume(*ring);
    }
  }
}

// An error belongs to the side that owns the queue: a READ's to the sender, although it names an
// RQ. For the rest the type decides, since it is not public which of a QP's ids each of them
// carries.
Tracker* CompletionQueue::route(gdma::CqeType type, QueueName name) const {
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

Tracker* CompletionQueue::apply(const gdma::Cqe& cqe) {
  const QueueName name = QueueName::in(cqe.trailer);
  Tracker* tracker = route(gdma::cqe_header::Type::get(cqe.header), name);
  if (!tracker || !visit(*tracker, [&](auto& side) { return side.apply(cqe, name); })) {
    return nullptr;
  }
  if (tracker->saw_error()) {
    failures_.push_back(*tracker);
    attention_.raise(Attention::kFailures);
  }
  return tracker;
}

void CompletionQueue::postpone(Tracker& tracker) {
  backlog_.push_back(tracker);
  attention_.raise(Attention::kBacklog);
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

// The handler makes a system call and takes locks of its own, so other pollers carry on meanwhile.
bool CompletionQueue::run_failure_handler() {
  Tracker* tracker = failures_.pop_front();
  if (!tracker) return false;
  if (failures_.empty()) attention_.clear(Attention::kFailures);
  const FailureHandler handler = tracker->pin();
  lock_.unlock();
  handler.call(handler.owner);
  tracker->unpin();
  lock_.lock();
  return true;
}

void CompletionQueue::add_ring(CqRing& ring) {
  notifier_.add_ring(ring);
}

bool CompletionQueue::reserve_route(Tracker::Side side) {
  const uint32_t count = routes_[side].buckets_wanted();
  if (count == 0) return true;
  auto buckets = make_zeroed_array<RouteTable::Bucket>(count);
  if (!buckets) return false;
  const Guard guard(lock_);
  routes_[side].grow(buckets, count);
  return true;
}

void CompletionQueue::attach(Tracker& tracker) {
  const Guard guard(lock_);
  absorb_rings();
  routes_[tracker.side()].insert(tracker);
}

void CompletionQueue::detach(Tracker& tracker) {
  const Guard guard(lock_);
  absorb_rings();
  routes_[tracker.side()].remove(tracker);
  forget(tracker);
}

void CompletionQueue::reset(Tracker& tracker) {
  const Guard guard(lock_);
  absorb_rings();
  forget(tracker);
}

void CompletionQueue::forget(Tracker& tracker) {
  visit(tracker, [](auto& side) { side.reset(); });
  notifier_.forget(tracker);
  backlog_.remove(tracker);
  failures_.remove(tracker);
  if (backlog_.empty()) attention_.clear(Attention::kBacklog);
  if (failures_.empty()) attention_.clear(Attention::kFailures);
}

void CompletionQueue::hold_doorbells(SendTracker& tracker, bool hold) {
  const Guard guard(lock_);
  tracker.hold_doorbells(hold);
  if (!hold) {
    Completions no_room{};
    if (!tracker.serve(no_room)) postpone(tracker);
  }
}

bool CompletionQueue::holds_more_than(uint32_t count) {
  const Guard guard(lock_);
  notifier_.move_alerts_to(backlog_);
  absorb_rings();
  uint64_t found = 0;
  for (Tracker& tracker : backlog_) {
    found += visit(tracker, [](auto& side) { return side.count_completions(); });
    if (found > count) return true;
  }
  return false;
}

}  // namespace mana
