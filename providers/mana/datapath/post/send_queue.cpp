// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The part of SendQueue that finds room, and follows the QP's state.
#include "providers/mana/datapath/post/send_queue.h"

namespace mana {

SendQueue::SendQueue(const Config& config)
    : lock_(config.shared),
      doorbell_(config.tracker.doorbell),
      rollback_(config.tracker.rollback),
      ring_(config.ring, config.max_sges),
      position_{.added_flags = config.signal_all ? uint32_t{IBV_SEND_SIGNALED} : 0},
      records_(config.tracker.records),
      reads_(config.reads),
      depth_(config.depth),
      max_sges_(config.max_sges),
      max_message_bytes_(config.max_message_bytes),
      format_(config.format),
      takes_invalidations_(config.takes_invalidations),
      slots_(config.slots),
      mmq_(config.mmq, config.tracker.mm_records),
      notifier_(config.notifier),
      tracker_(config.tracker, posted_) {
  // All that a plain WRITE or SEND touches fills two cache lines, which the poller only reads.
  MANA_ASSERT_ENDS_BY(SendQueue, position_.only_sends, 2 * cpu::kCacheLineBytes);
  // A QP that fails before it has a path still takes requests, to flush them.
  set_mtu(4096);
}

// Makes sure of room for one request, and moves the limits as far past it as it can. Progress is
// compared on a circle, so the outstanding requests must span less than half of all PSNs.
[[gnu::noinline]] int SendQueue::find_room(const Opcode& op, uint32_t sges, uint32_t packets) {
  if (gate_.closed()) return EINVAL;
  Head& at = position_.head;
  const uint32_t index = position_.index();
  const uint32_t tail = tracker_.retired_index();
  const uint32_t free = depth_ - (index - tail);
  if (free == 0) return ENOMEM;
  if (op.action == Opcode::kReads && !position_.reads.has_room(sges)) {
    reads_.find_room(position_.reads, records_, tail, index);
    if (!position_.reads.has_room(sges)) return ENOMEM;
  }

  uint32_t free_psns = gdma::Psn::kHalfCircle - 1;
  if (tail != index) {
    const SendRecord& oldest = records_[tail];
    const bool on_the_wire = oldest.opcode().action != Opcode::kManages;
    free_psns -=
        at.psn.since(oldest.last_psn() + 1) + (on_the_wire ? packets_of(oldest.length) : 0);
  }
  if (packets > free_psns) return ENOMEM;

  at.ssn = gdma::Ssn(at.ssn).raw();
  at.record = &records_[index];
  at.wqe = ring_.at(at.bytes);
  position_.index_offset = index - at.ssn;
  // If the next WQE straddles the ring's end, the limit admits the caller's request alone.
  const uint32_t before_a_wrap =
      std::min({gdma::Ssn::kFullCircle - at.ssn, records_.adjacent_from(index),
                std::max(ring_.short_wqes_to_end(format_, at.bytes), 1u)});
  position_.ssn_limit = at.ssn + std::min({free, free_psns - packets + 1, before_a_wrap});
  return 0;
}

[[gnu::noinline]] int SendQueue::alert_and_unlock() {
  notifier_.alert(tracker_);
  lock_.unlock();
  return 0;
}

void SendQueue::set_mtu(uint32_t mtu_bytes) {
  mtu_bytes_ = mtu_bytes;
  mtu_shift_ = std::countr_zero(mtu_bytes);
  if (format_ == Format::kUd) max_message_bytes_ = mtu_bytes;
  ring_.set_mtu(format_, mtu_bytes);
}

void SendQueue::open(gdma::Psn first_psn, uint32_t mtu_bytes) {
  const Guard guard(lock_);
  position_.head.psn = first_psn;
  posted_.next_psn.store(first_psn, std::memory_order_relaxed);
  set_mtu(mtu_bytes);
  tracker_.start(first_psn);
  gate_.set(Gate::kOpen);
}

void SendQueue::close() {
  const Guard guard(lock_);
  gate_.set(Gate::kClosed);
  position_.ssn_limit = position_.head.ssn;
}

// The rings start again from their beginning, but the records' index runs on.
void SendQueue::rewind() {
  const Guard guard(lock_);
  position_ = {.index_offset = position_.index() - 1,
               .added_flags = position_.added_flags & ~kWaitsForMmq};
  posted_.signaled.store({}, std::memory_order_relaxed);
  posted_.mm_count.store(0, std::memory_order_relaxed);
  if (rollback_) rollback_->left_units = rollback_->right_units = 0;
}

}  // namespace mana
