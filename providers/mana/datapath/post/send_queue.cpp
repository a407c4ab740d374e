// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/post/send_queue.h"

namespace mana {

using gdma::WqeType;

SendQueue::SendQueue(const Config& config)
    : lock_(config.shared),
      format_(config.format),
      forced_flags_(config.signal_all ? IBV_SEND_SIGNALED : 0),
      fixed_bytes_(gdma::fixed_wqe_bytes(config.max_sges)),
      ring_(config.ring),
      records_(config.tracker.records),
      doorbell_(config.tracker.doorbell),
      rollback_(config.tracker.rollback),
      read_ring_(config.read_ring),
      depth_(config.depth),
      max_sges_(config.max_sges),
      max_read_sges_(config.max_read_sges),
      max_message_bytes_(config.max_message_bytes),
      takes_invalidations_(config.takes_invalidations),
      slots_(config.slots),
      mmq_(config.mmq, config.tracker.mm_records),
      notifier_(config.notifier),
      tracker_(config.tracker, posted_) {
  // A QP that fails before it has a path still takes requests, to flush them.
  set_mtu(4096);
}

int SendQueue::stage_inline(std::span<const ibv_data_buf> buffers, ibv_sge& sge) {
  size_t room = slots_.inline_bytes();
  for (const ibv_data_buf& buffer : buffers) {
    if (buffer.length > room) return EINVAL;
    room -= buffer.length;
  }
  if (gate_.closed()) return EINVAL;
  if (cursor_.index - tracker_.retired_index() == depth_) return ENOMEM;
  sge = slots_.copy_data(records_.slot_of(cursor_.index), buffers);
  return 0;
}

// Makes sure of a record and of the PSNs, and moves the limit as far past this request as it can.
// Progress is compared on a circle, so outstanding requests must span less than half of it.
[[gnu::noinline]] int SendQueue::find_room(uint32_t packets) {
  if (gate_.closed()) return EINVAL;
  const uint32_t tail = tracker_.retired_index();
  const uint32_t free = depth_ - (cursor_.index - tail);
  if (free == 0) return ENOMEM;

  uint32_t free_psns = gdma::Psn::kHalfCircle - 1;
  if (tail != cursor_.index) {
    const SendRecord& oldest = records_[tail];
    const uint32_t oldest_packets = oldest.manages_memory() ? 0 : packets_of(oldest.length);
    free_psns -= cursor_.psn.since(oldest.last_psn() + 1) + oldest_packets;
  }
  if (packets > free_psns) return ENOMEM;
  index_limit_ = cursor_.index + 1 + std::min(free - 1, free_psns - packets);
  return 0;
}

bool SendQueue::reserve_read(uint32_t wqe_bytes) {
  if (read_limit_bytes_ - side_.read_head_bytes >= wqe_bytes) return true;
  uint32_t index = tracker_.retired_index();
  while (index != cursor_.index && records_[index].type() != WqeType::kRead) ++index;
  const uint32_t tail_bytes =
      index == cursor_.index ? side_.read_head_bytes : records_[index].read_start_bytes;
  read_limit_bytes_ = tail_bytes + read_ring_.size_bytes();
  return read_limit_bytes_ - side_.read_head_bytes >= wqe_bytes;
}

// The requester RQ goes first and the send queue last, so that no request finds its parts missing.
template <Format F>
[[gnu::noinline]] int SendQueue::publish_all_rings_and_unlock() {
  constexpr bool kExtended = F == Format::kExtendedRc;
  const uint32_t requests = unpublished();
  const uint32_t reads = unpublished_reads();
  const uint32_t mm_requests = kExtended ? unpublished_mm() : 0;
  const uint32_t without_wqe = kExtended ? std::exchange(side_.unpublished_without_wqe, 0) : 0;
  side_.published_read_count = side_.read_count;
  if constexpr (kExtended) posted_.mm_count.store(side_.mm_count, std::memory_order_release);
  if (!show_to_poller()) return alert_and_unlock();

  // Microsoft's provider counts each READ, and the kernel's extended QPs count none.
  if (reads != 0) ring_counted_reads(cursor_.index - requests, kExtended ? 0 : reads);
  if (mm_requests != 0) {
    doorbell_.ring(gdma::doorbell::kSendQueue, mmq_.doorbell_value(side_.mm_count));
  }
  if (requests != mm_requests + without_wqe) ring_send_doorbell<F>();
  // No CQE need come that would make the poller look at a request without a WQE.
  if (without_wqe != 0) [[unlikely]] {
    return alert_and_unlock();
  }
  lock_.unlock();
  return 0;
}

[[gnu::noinline]] int SendQueue::alert_and_unlock() {
  notifier_.alert(tracker_);
  lock_.unlock();
  return 0;
}

// A doorbell can count only so many WQEs.
MANA_INLINE void SendQueue::ring_counted_reads(uint32_t first_index, uint32_t count) const {
  using namespace gdma::doorbell;
  uint32_t passed = 0;
  for (uint32_t index = first_index; count > kMaxWqeCount; ++index) {
    const SendRecord& record = records_[index];
    if (record.type() != WqeType::kRead || passed++ != kMaxWqeCount) continue;
    doorbell_.ring(kRecvQueue, work_queue(read_ring_.id(), record.read_start_bytes, kMaxWqeCount));
    count -= kMaxWqeCount;
    passed = 1;
  }
  doorbell_.ring(kRecvQueue, work_queue(read_ring_.id(), side_.read_head_bytes, count));
}

// The records say what each request moved, so a transaction need not keep a copy.
void SendQueue::abort() {
  const uint32_t first = posted_.index.load(std::memory_order_relaxed);
  while (cursor_.index != first) {
    const SendRecord& record = records_[--cursor_.index];
    if (record.type() == WqeType::kRead) side_.read_head_bytes = record.read_start_bytes;
  }
  cursor_.psn = posted_.next_psn.load(std::memory_order_relaxed);
  cursor_.head_bytes = published_head_bytes_;
  side_.read_count = side_.published_read_count;
  for (; unpublished_mm() != 0; ++side_.ssn_offset) mmq_.withdraw(--side_.mm_count);
  side_.ssn_offset += std::exchange(side_.unpublished_without_wqe, 0);
  side_.after_mm = published_after_mm_;
  index_limit_ = cursor_.index;
  read_limit_bytes_ = side_.read_head_bytes;
  lock_.unlock();
}

void SendQueue::set_mtu(uint32_t mtu_bytes) {
  mtu_bytes_ = mtu_bytes;
  mtu_shift_ = std::countr_zero(mtu_bytes);
  if (format_ == Format::kUd) max_message_bytes_ = mtu_bytes;
  base_header_ = send_wqe::base_header(format_, mtu_bytes, fixed_bytes_);
}

void SendQueue::open(gdma::Psn first_psn, uint32_t mtu_bytes) {
  const Guard guard(lock_);
  cursor_.psn = first_psn;
  posted_.next_psn.store(first_psn, std::memory_order_relaxed);
  set_mtu(mtu_bytes);
  tracker_.start(first_psn);
  gate_.set(Gate::kOpen);
}

void SendQueue::alert_if_busy() {
  if (tracker_.has_work()) notifier_.alert(tracker_);
}

void SendQueue::close() {
  const Guard guard(lock_);
  gate_.set(Gate::kClosed);
  index_limit_ = cursor_.index;
}

void SendQueue::rewind() {
  const Guard guard(lock_);
  cursor_.head_bytes = 0;
  side_ = {.ssn_offset = 1 - cursor_.index};
  read_limit_bytes_ = 0;
  posted_.mm_count.store(0, std::memory_order_relaxed);
  if (rollback_) rollback_->left_units = rollback_->right_units = 0;
}

template int SendQueue::publish_all_rings_and_unlock<Format::kLegacyRc>();
template int SendQueue::publish_all_rings_and_unlock<Format::kExtendedRc>();
template int SendQueue::publish_all_rings_and_unlock<Format::kUc>();
template int SendQueue::publish_all_rings_and_unlock<Format::kUd>();

}  // namespace mana
