// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Polling. Usually each CQE turns into work completions on the spot. Whatever cannot (the caller's
// array is full, the QP is flushing, the rings must be emptied) is applied to its shadow queue and
// the tracker joins the backlog, which later polls serve in turn. Nothing is ever put back.
#pragma once

#include "providers/mana/datapath/poll/notifier.h"
#include "providers/mana/datapath/poll/route_table.h"
#include "providers/mana/datapath/shadow/recv_tracker.h"
#include "providers/mana/datapath/shadow/send_tracker.h"

namespace mana {

class alignas(cpu::kCacheLineBytes) CompletionQueue {
 public:
  CompletionQueue(std::span<gdma::Cqe> entries, uint32_t id, DoorbellPage doorbell, bool shared)
      : ring_(entries, id, doorbell), lock_(shared), notifier_(ring_, attention_) {}

  // As ibv_poll_cq; -EOVERFLOW once the adapter has overrun a ring and all before it is delivered.
  MANA_INLINE int poll(int capacity, ibv_wc* completions) {
    return idle() ? 0 : lock_and_poll(capacity, completions);
  }

  // Takes no lock. The ring is read first: a poller raises its backlog before it moves on.
  MANA_INLINE bool idle() const {
    const auto slot = uint32_t(ring_.peek());
    return (slot | attention_.reasons()) == 0;
  }

  // For batches of ibv_start_poll. poll_locked() may release the lock for a while.
  SpinLock& lock() { return lock_; }
  int poll_locked(int capacity, ibv_wc* completions);

  // From now on, a poll that has nothing to deliver gives -error and reads no CQE.
  void fail_polls(int error);

  Notifier& notifier() { return notifier_; }

  // The calls below take the lock. Those that change the set of rings or trackers must not overlap.
  void add_ring(CqRing& ring);
  // Only the newest, and only while the CQ is being destroyed.
  void remove_ring(const CqRing& ring) { ring_.detach(ring); }

  // Makes sure that attach() has room for one more tracker of this side.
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
  int poll_first_ring(int capacity, ibv_wc* completions);
  int poll_backlog(ibv_wc* first, Completions out);
  bool only_has_idle_rings() const;

  void consume(CqRing& ring);
  Tracker* route(gdma::CqeType type, QueueName name) const;
  Tracker* apply(const gdma::Cqe& cqe);
  void absorb_rings();
  void postpone(Tracker& tracker);
  void serve_backlog(Completions& out);
  bool run_failure_handler();
  void forget(Tracker& tracker);

  CqRing ring_;
  Attention attention_;
  SpinLock lock_;
  std::array<RouteTable, 2> routes_;  // by Tracker::Side
  List<Tracker, Backlog> backlog_;
  List<Tracker, Failed> failures_;
  Notifier notifier_;
  int poll_error_ = 0;
};

}  // namespace mana
