// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/soft/staged_receiver.h"

#include <algorithm>

namespace mana {
namespace {

// A doorbell costs more than a small message, so used buffers go back together: an eighth of all,
// or this many.
constexpr uint32_t kLargestRefill = 16;

}  // namespace

StagedReceiver::StagedReceiver(SharedQueue& shared, RecvQueue& queue, Notifier& notifier)
    : shared_(shared), queue_(queue), waiter_(notifier, queue.tracker()) {
  tracker().serve_through(*this);
}

void StagedReceiver::supply(const Buffers& buffers) {
  {
    const Guard guard(refill_lock_);
    buffers_ = buffers;
    next_address_ = buffers.address;
    buffer_bytes_ = buffers.size_bytes;
    until_refill_ = refill_count_ = std::clamp(buffers.count >> 3, 1u, kLargestRefill);
  }
  while (!refill()) continue;
}

void StagedReceiver::hold_doorbells(bool hold) {
  {
    const Guard guard(refill_lock_);
    doorbells_held_ = hold;
  }
  while (!refill()) continue;
}

// The adapter uses the buffers in order, so they become free in order too. Returns false if
// more are due, which only a queue that was empty or held can need.
bool StagedReceiver::refill() {
  const Guard guard(refill_lock_);
  if (doorbells_held_ || tracker().stopped()) return true;
  const uint64_t first = buffers_.address;
  const uint64_t end = first + uint64_t{buffers_.count} * buffers_.size_bytes;
  ibv_sge next{next_address_, buffers_.size_bytes, buffers_.lkey};
  const bool full = queue_.fill_up_to(buffers_.count, [&] {
    if (MANA_UNLIKELY(next.addr == end)) next.addr = first;
    return std::exchange(next, {next.addr + next.length, next.length, next.lkey});
  });
  next_address_ = next.addr;
  return full;
}

MANA_INLINE void StagedReceiver::refill_if_due() {
  if (MANA_LIKELY(--until_refill_ != 0)) return;
  until_refill_ = refill_count_;
  refill();
}

bool StagedReceiver::try_take_message(const gdma::Cqe& cqe, ibv_wc& wc) {
  const auto place = [&](std::span<const std::byte> message, uint64_t& wr_id) MANA_INLINE_LAMBDA {
    return MANA_LIKELY(message.size() <= buffer_bytes_) && shared_.try_take(message, wr_id);
  };
  if (!tracker().try_place_message(cqe, wc, place)) return false;
  refill_if_due();
  return true;
}

bool StagedReceiver::serve(Completions& out) {
  if (!deliver_arrivals(out)) return false;
  return MANA_LIKELY(!tracker().may_flush()) || report_failure(out);
}

// The sender has been told that these messages arrived, so they are delivered even in ERR.
MANA_INLINE bool StagedReceiver::deliver_arrivals(Completions& out) {
  RecvTracker& arrived = tracker();
  while (arrived.arrivals() != 0) {
    if (out.full()) return false;
    const std::span message = arrived.oldest_message();
    const auto taken = message.size() <= buffer_bytes_
                           ? shared_.take(message, waiter_)
                           : take_for_refused_message(IBV_WC_LOC_LEN_ERR);
    if (MANA_UNLIKELY(!taken)) break;
    if (MANA_UNLIKELY(taken->status != IBV_WC_SUCCESS)) {
      failure_ = taken;
      arrived.fail_oldest_message();
      break;
    }
    arrived.report_oldest_message(taken->wr_id, out.take());
    refill_if_due();
  }
  return true;
}

std::optional<SharedQueue::Taken> StagedReceiver::take_for_refused_message(ibv_wc_status status) {
  const std::byte nothing{};  // memcpy takes no null pointer, even for no bytes
  auto taken = shared_.take({&nothing, 0}, waiter_);
  if (taken) taken->status = status;
  return taken;
}

// Nothing is flushed, since the QP owns no buffer of the application's. Only the message that
// failed it completes one, as it would have on an adapter with shared queues.
bool StagedReceiver::report_failure(Completions& out) {
  RecvTracker& arrived = tracker();
  const std::optional<ibv_wc_status> refusal = arrived.refusal();
  if (arrived.arrivals() != 0 || !(failure_ || refusal)) return true;
  if (out.full()) return false;
  if (!failure_ && refusal) failure_ = take_for_refused_message(*refusal);
  if (!failure_) return true;
  out.take() = arrived.report_failed_message(failure_->wr_id, failure_->status);
  failure_.reset();
  return true;
}

void StagedReceiver::reset() {
  shared_.withdraw(waiter_);
  failure_.reset();
  const Guard guard(refill_lock_);
  buffers_ = {};
}

}  // namespace mana
