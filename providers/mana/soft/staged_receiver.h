// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The receiving side of a QP that uses a shared receive queue. It keeps the QP's own ring full of
// staging buffers, and gives each message that lands in one to the shared queue's oldest buffer.
#pragma once

#include "providers/mana/datapath/post/recv_queue.h"
#include "providers/mana/soft/shared_queue.h"

namespace mana {

class StagedReceiver final : public CompletionSource {
 public:
  // Equal buffers side by side, in one MR.
  struct Buffers {
    uint64_t address = 0;
    uint32_t lkey = 0;
    uint32_t size_bytes = 0;
    uint32_t count = 0;  // at most the queue's depth
  };

  // Only before the queue's tracker meets its CQ.
  StagedReceiver(SharedQueue& shared, RecvQueue& queue, Notifier& notifier);

  // Posts the buffers to the empty queue. They stay in use until the tracker is reset.
  void supply(const Buffers& buffers);

  // A poll must not ring the queue while the QP is being reset or destroyed.
  void hold_doorbells(bool hold);

  bool serve(Completions& out) override;
  bool try_take_message(const gdma::Cqe& cqe, ibv_wc& wc) override;
  uint32_t count_completions() override { return tracker().arrivals() + bool(failure_); }
  void reset() override;

 private:
  RecvTracker& tracker() const { return queue_.tracker(); }
  bool deliver_arrivals(Completions& out);
  std::optional<SharedQueue::Taken> take_for_refused_message(ibv_wc_status status);
  bool report_failure(Completions& out);
  bool refill();
  void refill_if_due();

  SharedQueue& shared_;
  RecvQueue& queue_;
  SharedQueue::Waiter waiter_;
  std::optional<SharedQueue::Taken> failure_;  // waits until the QP is in ERR
  // These are set before the first buffer is posted, and are the poller's from then on.
  uint32_t buffer_bytes_ = 0;
  uint32_t refill_count_ = 0;
  uint32_t until_refill_ = 0;

  SpinLock refill_lock_;  // guards posting to the queue, and the rest
  bool doorbells_held_ = false;
  Buffers buffers_;
  uint64_t next_address_ = 0;
};

}  // namespace mana
