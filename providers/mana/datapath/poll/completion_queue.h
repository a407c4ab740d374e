// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Polling. Common CQEs turn into work completions on the spot; a progress CQE with more of them
// than the caller has room for stays in the ring until the last is out. Other CQEs are applied to
// their shadow queues, and a tracker that then cannot deliver (no room, or its QP is flushing)
// joins the backlog, which later polls serve in turn.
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
    return idle() ? 0 : lock_and_poll(capacity, completions);
  }

  // Takes no lock. The ring is read first: a poller raises its backlog before it moves on.
  MANA_INLINE bool idle() const {
    const gdma::Cqe* cqe;
    const auto slot = uint32_t(rings_.first()->peek(cqe));
    return (slot | attention_.reasons()) == 0;
  }

  // The steps of a poll, from the cheapest to the most general, for a caller that holds the lock.
  // The first two return false if the next must follow, and need room for one completion. The last
  // may release the lock for a while, and returns the error for a poll that delivers nothing, or 0.
  SpinLock& lock() { return lock_; }
  bool take_sole_completion(ibv_wc& completion);
  bool take_common(Completions& out);
  int take_rest(Completions& out);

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
  int poll_on(int capacity, Completions out);
  int finish_poll(int capacity, Completions out);
  int poll_with_attention(int capacity, ibv_wc* completions);

  template <class Side>
  Side* find_direct(const gdma::Cqe& cqe) const {
    return static_cast<Side*>(routes_[Side::kSide].find_direct(QueueName::in(cqe.trailer)));
  }
  template <auto kTake>
  void take_or_postpone(SendTracker& sender, const gdma::Cqe& cqe, Completions& out);
  void consume(CqRing& ring, const gdma::Cqe& cqe);
  Tracker* route(gdma::CqeType type, QueueName name) const;
  Tracker* apply(const gdma::Cqe& cqe);
  template <class Take>
  void read_rings(Take take);
  void absorb_rings();
  void postpone(Tracker& tracker);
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
};

MANA_INLINE bool CompletionQueue::take_sole_completion(ibv_wc& completion) {
  const gdma::Cqe* cqe;
  if (attention_.reasons() || rings_.first()->peek(cqe) != CqRing::Slot::kNew ||
      rings_.first()->is_last(*cqe)) {
    return false;
  }
  cpu::order_reads_from_device();
  if (gdma::cqe_header::Type::get(cqe->header) != gdma::CqeType::kPsnProgress) return false;
  SendTracker* sender = find_direct<SendTracker>(*cqe);
  if (!sender || !sender->take_sole_completion(*cqe, completion)) return false;
  rings_.first()->advance(*cqe);
  return true;
}

// The copy keeps the caller's `out` in registers.
template <auto kTake>
MANA_INLINE void CompletionQueue::take_or_postpone(SendTracker& sender, const gdma::Cqe& cqe,
                                                   Completions& out) {
  Completions copy = out;
  if (!(sender.*kTake)(cqe, copy)) postpone(sender);
  out = copy;
}

MANA_INLINE bool CompletionQueue::take_common(Completions& out) {
  using enum gdma::CqeType;
  using Taken = SendTracker::Taken;
  if (attention_.reasons()) [[unlikely]] {
    return false;
  }
  do {
    const gdma::Cqe* next;
    const CqRing::Slot slot = rings_.first()->peek(next);
    if (slot != CqRing::Slot::kNew) return slot == CqRing::Slot::kEmpty;
    cpu::order_reads_from_device();
    const gdma::Cqe& cqe = *next;
    if (rings_.first()->is_last(cqe)) [[unlikely]] {
      return false;
    }

    const gdma::CqeType type = gdma::cqe_header::Type::get(cqe.header);
    if (type == kPsnProgress) {
      SendTracker* sender = find_direct<SendTracker>(cqe);
      if (!sender) [[unlikely]] {
        return false;
      }
      const Taken taken = sender->take_progress(cqe, out);
      if (taken == Taken::kDeclined) {
        take_or_postpone<&SendTracker::take_psn_progress_beside_mmq>(*sender, cqe, out);
      } else if (taken == Taken::kNoRoom) {
        rings_.first()->leave_half_read(cqe);
        return true;
      }
    } else if (type == kFsnProgress) {
      const QueueName name = QueueName::in(cqe.trailer);
      auto* sender =
          static_cast<SendTracker*>(name.is_sq() ? routes_[Tracker::kSend].find(name) : nullptr);
      if (!sender || !sender->takes_directly()) return false;
      take_or_postpone<&SendTracker::take_fsn_progress>(*sender, cqe, out);
    } else {
      RecvTracker* receiver = find_direct<RecvTracker>(cqe);
      if (receiver && type == kSend) [[likely]] {
        receiver->take_message(cqe, kSend, out);
      } else if (receiver && type == kWriteImm) {
        receiver->take_message(cqe, kWriteImm, out);
      } else if (receiver && type == kSendImm) {
        receiver->take_message(cqe, kSendImm, out);
      } else {
        return false;
      }
    }
    rings_.first()->advance(cqe);
  } while (!out.full());
  return true;
}

}  // namespace mana
