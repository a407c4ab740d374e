// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The completions of one side of a software UD QP, on their way to its CQ. One thread at a time
// finishes requests, in posting order, and the CQ's poller takes them without sharing its lock.
#pragma once

#include <bit>

#include "providers/mana/datapath/poll/completion_queue.h"
#include "providers/mana/datapath/shadow/soft_tracker.h"

namespace mana::datagram {

class CompletionRing final : public CompletionSource {
 public:
  CompletionRing(CompletionQueue& cq, uint32_t depth)
      : cq_(cq), mask_(std::bit_ceil(depth) - 1), entries_(make_zeroed_array<Entry>(mask_ + 1)) {}
  ~CompletionRing() { drop_all(); }

  bool allocated() const { return bool(entries_); }

  // These count requests. One keeps its slot until its completion or a later one has been polled,
  // which is also what keeps this ring from overflowing.
  uint32_t finished() const { return finished_; }
  uint32_t retired() const { return retired_.load(std::memory_order_acquire); }

  void finish_silently() { ++finished_; }
  void finish(const ibv_wc& wc) {
    const uint32_t head = head_.load(std::memory_order_relaxed);
    entries_[head & mask_] = {wc, ++finished_};
    head_.store(head + 1, std::memory_order_release);
    cq_.notifier().alert(tracker_);
  }

  // No request may finish meanwhile.
  void drop_all() { cq_.reset(tracker_); }

 private:
  struct Entry {
    ibv_wc wc;
    uint32_t finished;  // with this request
  };

  bool serve(Completions& out) override {
    const uint32_t head = head_.load(std::memory_order_acquire);
    for (; tail_ != head && !out.full(); ++tail_) {
      const Entry& entry = entries_[tail_ & mask_];
      out.take() = entry.wc;
      retired_.store(entry.finished, std::memory_order_release);
    }
    return tail_ == head;
  }
  uint32_t count_completions() override { return head_.load(std::memory_order_acquire) - tail_; }
  void reset() override {
    tail_ = head_.load(std::memory_order_relaxed);
    retired_.store(finished_, std::memory_order_release);
  }

  SoftTracker tracker_{*this};
  CompletionQueue& cq_;
  const uint32_t mask_;
  const OwnedArray<Entry> entries_;
  uint32_t finished_ = 0;
  std::atomic<uint32_t> head_{0};
  uint32_t tail_ = 0;  // the poller's
  std::atomic<uint32_t> retired_{0};
};

}  // namespace mana::datagram
