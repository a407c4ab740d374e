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
    refill_at_count_ = buffers.count - std::clamp(buffers.count >> 3, 1u, kLargestRefill);
  }
  refill();
}

void StagedReceiver::hold_doorbells(bool hold) {
  {
    const Guard guard(refill_lock_);
    doorbells_held_ = hold;
  }
  refill();
}

// The adapter uses the buffers in order, so they become free in order too.
void StagedReceiver::refill() {
  const Guard guard(refill_lock_);
  if (doorbells_held_ || tracker().stopped()) return;
  const uint64_t first = buffers_.address;
  const uint64_t end = first + uint64_t{buffers_.count} * buffers_.size_bytes;
  ibv_sge next{next_address_, buffers_.size_bytes, buffers_.lkey};
  queue_.fill_up_to(buffers_.count, [&] {
    if (MANA_UNLIKELY(next.addr == end)) next.addr = first;
    return std::exchange(next, {next.addr + next.length, next.length, next.lkey});
  });
  next_address_ = next.addr;
}

MANA_INLINE void StagedReceiver::refill_if_due() {
  if (MANA_UNLIKELY(tracker().unretired() <= refill_at_count_)) refill();
}

bool StagedReceiver::try_take_message(const gdma::Cqe& cqe, ibv_wc& wc) {
  const auto place = [&](std::span<const std::byte> message, uint64_t& wr_id)
                         MANA_INLINE_LAMBDA { return shared_.try_take(message, wr_id); };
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
    const auto taken = shared_.take(arrived.oldest_message(), waiter_);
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

// Nothing is flushed, since the QP owns no buffer of the application's. Only the message that
// failed it completes one, as it would have on an adapter with shared queues.
bool StagedReceiver::report_failure(Completions& out) {
  RecvTracker& arrived = tracker();
  if (arrived.arrivals() != 0 || !(failure_ || arrived.refused_long_message())) return true;
  if (out.full()) return false;
  if (!failure_) {
    const auto taken = shared_.take({}, waiter_);
    if (!taken) return true;
    failure_ = {taken->wr_id, IBV_WC_LOC_LEN_ERR};
  }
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
