// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Polling. A CQE is applied to its QP's tracker and consumed at once. A tracker that then has more
// completions than the caller has room for, or whose QP is flushing, joins the backlog, which later
// polls serve.
#pragma once

#include "providers/mana/datapath/poll/notifier.h"
#include "providers/mana/datapath/poll/route_table.h"
#include "providers/mana/datapath/shadow/recv_tracker.h"
#include "providers/mana/datapath/shadow/send_tracker.h"

namespace mana {

class alignas(cpu::kCacheLineBytes) CompletionQueue {
 public:
  // It needs a ring before any other use.
  explicit CompletionQueue(bool shared) : lock_(shared), notifier_(rings_, attention_) {}

  // As ibv_poll_cq; -EOVERFLOW once the adapter has overrun a ring and all before it is delivered.
  MANA_INLINE int poll(int capacity, ibv_wc* completions) {
    return work() == 0 ? 0 : lock_and_poll(capacity, completions);
  }

  // These take no lock. There is nothing to poll if the first gives 0 or the second true. Rings are
  // read first, because a poller raises its backlog before it moves past a CQE.
  MANA_INLINE uint32_t work() const {
    const gdma::Cqe* cqe;
    const auto slot = uint32_t(rings_.first()->peek(cqe));
    return slot | attention_.reasons();
  }
  MANA_INLINE bool idle_in_several_rings() const {
    const CqRing* ring = rings_.first();
    if (!ring->next_ring()) return false;
    while (ring && ring->empty()) ring = ring->next_ring();
    return !ring && attention_.reasons() == Attention::kMoreRings;
  }
  bool wants_attention() const { return attention_.reasons(); }

  // The steps of a poll, from the cheapest to the most general, for a caller that holds the lock.
  // The first two are shortcuts, which give one completion or do nothing; the first requires that
  // the CQ wants no attention. The third needs room, and returns false if the fourth must follow.
  // That may release the lock for a while, and returns the error for an empty-handed poll, or 0.
  SpinLock& lock() { return lock_; }
  bool take_sole_completion(ibv_wc& wc);
  bool take_one_of_several(ibv_wc& wc);
  bool take_from_healthy_qps(Completions& out);
  int take_from_any_qp(Completions& out);

  // From now on, a poll that has nothing to deliver gives -error and reads no CQE.
  void fail_polls(int error);

  Notifier& notifier() { return notifier_; }

  // The calls below take the lock.

  void add_ring(CqRing& ring);
  // The ring must have no QP left, and must not be the only one.
  void remove_ring(CqRing& ring);

  // Keeps lookups short with one more tracker of this side. False if memory ran out.
  [[nodiscard]] bool reserve_route(Tracker::Side side);
  void attach(Tracker& tracker);
  void detach(Tracker& tracker);

  // Drops the records and unpolled completions of a tracker whose queues have stopped. Like
  // attach() and detach() it first empties the rings into the shadow queues, which leaves no CQE
  // that could be mistaken for one of the QP's next life or of the next owner of its ids.
  void reset(Tracker& tracker);
  void hold_doorbells(SendTracker& tracker, bool hold);

  // Whether more than `count` completions are waiting.
  bool holds_more_than(uint32_t count);

 private:
  int lock_and_poll(int capacity, ibv_wc* completions);
  int poll_healthy_and_unlock(int capacity, Completions out);
  int poll_any_and_unlock(int capacity, Completions out);
  int poll_with_attention(int capacity, ibv_wc* completions);

  template <class Side>
  MANA_INLINE Side* find_direct(QueueName name) const {
    return static_cast<Side*>(routes_[Side::kSide].find_direct(name));
  }
  Tracker* route(gdma::CqeType type, QueueName name) const;
  Tracker* apply(const gdma::Cqe& cqe);
  bool take_staged_message(const gdma::Cqe& cqe, ibv_wc& wc);
  bool take_staged_messages(Completions& out);
  bool serve(Tracker& tracker, Completions& out);
  void note_any_failure(Tracker& tracker);
  template <class Take>
  void read_rings(Take take);
  void absorb_rings();
  MANA_INLINE void postpone(Tracker& tracker) {
    backlog_.push_back(tracker);
    attention_.raise(Attention::kBacklog);
  }
  SendTracker* unfinished_report();
  void leave_backlog(Tracker& tracker);
  void follow_alerts();
  void serve_backlog(Completions& out);
  bool run_failure_handler();
  void forget(Tracker& tracker);

  RingChain rings_;
  Attention attention_;
  SpinLock lock_;
  std::array<RouteTable, 2> routes_;  // by Tracker::Side
  List<Tracker, Backlog> backlog_;
  List<Tracker, Failed> failures_;
  Notifier notifier_;
  int poll_error_ = 0;
  uint32_t staged_count_ = 0;  // of the QPs that receive through an SRQ
};

// The front of the backlog is the cursor of a poller that takes a long report piece by piece. It is
// null unless that is all that wants attention.
MANA_INLINE SendTracker* CompletionQueue::unfinished_report() {
  if (attention_.reasons() != Attention::kBacklog) return nullptr;
  Tracker& tracker = *backlog_.begin();
  const bool healthy_sender = tracker.side() == Tracker::kSend && tracker.takes_directly();
  return healthy_sender ? static_cast<SendTracker*>(&tracker) : nullptr;
}

MANA_INLINE bool CompletionQueue::take_one_of_several(ibv_wc& wc) {
  SendTracker* sender = unfinished_report();
  return sender && sender->try_report_one_of_several(wc);
}

// Takes the next CQE if it gives exactly one completion.
MANA_INLINE bool CompletionQueue::take_sole_completion(ibv_wc& wc) {
  CqRing& ring = *rings_.first();
  const gdma::Cqe* cqe;
  if (ring.peek(cqe) != CqRing::Slot::kNew || ring.is_last(*cqe)) return false;
  cpu::order_reads_from_device();
  const QueueName name = QueueName::in(cqe->trailer);
  if (gdma::cqe_header::Type::get(cqe->header) == gdma::CqeType::kPsnProgress) {
    auto* sender = find_direct<SendTracker>(name);
    if (!sender || !sender->try_take_sole_completion(*cqe, name, wc)) return false;
  } else {
    auto* receiver = find_direct<RecvTracker>(name);
    if (!receiver || !receiver->try_take_message(*cqe, wc)) return false;
  }
  ring.advance(*cqe);
  return true;
}

MANA_INLINE bool CompletionQueue::take_from_healthy_qps(Completions& out) {
  if (MANA_UNLIKELY(attention_.reasons())) {
    // A newer CQE must not wait behind the report, or the adapter would stay unarmed meanwhile.
    SendTracker* sender = rings_.first()->empty() ? unfinished_report() : nullptr;
    if (sender && sender->report(out)) leave_backlog(*sender);
    return out.full();
  }
  CqRing& ring = *rings_.first();
  do {
    const gdma::Cqe* cqe;
    const CqRing::Slot slot = ring.peek(cqe);
    if (slot != CqRing::Slot::kNew || ring.is_last(*cqe)) return slot == CqRing::Slot::kEmpty;
    cpu::order_reads_from_device();
    const uint32_t trailer = cqe->trailer;
    const QueueName name = QueueName::in(trailer);
    const gdma::CqeType type = gdma::cqe_header::Type::get(cqe->header);
    if (type == gdma::CqeType::kPsnProgress || type == gdma::CqeType::kFsnProgress) {
      const bool sent = type == gdma::CqeType::kPsnProgress || name.is_sq();
      auto* sender = static_cast<SendTracker*>(sent ? routes_[Tracker::kSend].find(name) : nullptr);
      if (MANA_UNLIKELY(!sender || !sender->takes_directly())) return false;
      sender->apply(*cqe, name);
      if (!sender->report(out)) postpone(*sender);
      ring.advance(*cqe);
      continue;
    }
    // Messages for one queue often follow each other, and then have the same trailer.
    auto* receiver = find_direct<RecvTracker>(name);
    do {
      if (MANA_UNLIKELY(!receiver || !receiver->try_take_message(*cqe, *out.next))) return false;
      out.take();
      ring.advance(*cqe);
    } while (!out.full() && ring.is_followed_by(cqe, trailer));
  } while (!out.full());
  return true;
}

}  // namespace mana
