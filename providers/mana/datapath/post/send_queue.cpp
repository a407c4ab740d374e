// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/post/send_queue.h"

namespace mana {
namespace {

using gdma::WqeType;

// A Q_Key with this bit stands for the QP's own.
constexpr uint32_t kOwnQkey = 1u << 31;

}  // namespace

SendQueue::SendQueue(const Config& config)
    : lock_(config.shared),
      format_(config.format),
      forced_flags_(config.signal_all ? IBV_SEND_SIGNALED : 0),
      ring_(config.ring),
      records_(config.tracker.records),
      doorbell_(config.tracker.doorbell),
      rollback_(config.tracker.rollback),
      fixed_bytes_(gdma::fixed_wqe_bytes(config.max_sges)),
      read_ring_(config.read_ring),
      depth_(config.depth),
      max_sges_(config.max_sges),
      max_read_sges_(config.max_read_sges),
      max_message_bytes_(config.max_message_bytes),
      slots_(config.slots),
      mmq_(config.mmq, config.tracker.mm_records),
      notifier_(config.notifier),
      tracker_(config.tracker, posted_) {
  // A QP that fails before it has a path still takes requests, to flush them.
  set_mtu(4096);
}

template <Format F>
[[gnu::noinline]] int SendQueue::post_list(ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  do {
    // A run pays for itself from the third request.
    if (F != Format::kUd && wr->num_sge == 1 && wr->next && wr->next->next) {
      wr = push_plain_run<F>(wr);
      if (!wr) break;
    }
    if (const int error = push<F>(*wr)) [[unlikely]] {
      *bad_wr = wr;
      commit<F>();
      return error;
    }
    wr = wr->next;
  } while (wr);
  return publish_and_unlock<F>();
}

// Returns the first request that is not plain, or before which something wraps or room runs out.
template <Format F>
[[gnu::noinline]] ibv_send_wr* SendQueue::push_plain_run(ibv_send_wr* wr) {
  constexpr bool kExtended = F == Format::kExtendedRc;
  if ((kExtended && side_.after_mm) || reserve(1) != 0) return wr;
  const int wqe_shift = std::countr_zero(kExtended ? fixed_bytes_ : kShortWqeBytes);
  InRun run(*this);
  const uint32_t end_ssn = std::min(
      run.ssn() + std::min({index_limit_ - cursor_.index, records_.adjacent_from(cursor_.index),
                            ring_.bytes_to_end(cursor_.head_bytes) >> wqe_shift}),
      gdma::Ssn::kFullCircle);
  while (run.ssn() != end_ssn && try_write_plain<F>(run, *wr, wr->sg_list)) {
    wr = wr->next;
    if (!wr) break;
  }

  const uint32_t end_bytes = run.position();
  if (end_bytes == cursor_.head_bytes) return wr;
  if (kExtended && fixed_bytes_ != kShortWqeBytes) {
    for (uint32_t position = cursor_.head_bytes; position != end_bytes; position += fixed_bytes_) {
      send_wqe::clear_spare_slots(ring_.at(position), fixed_bytes_, 1);
    }
  }
  if constexpr (F == Format::kLegacyRc) newest_bytes_ = end_bytes - kShortWqeBytes;
  cursor_ = {cursor_.index + run.psn().since(cursor_.psn), end_bytes, run.psn()};
  return wr;
}

template <Format F>
[[gnu::noinline]] int SendQueue::push_one(const ibv_send_wr& wr) {
  return push<F>(wr);
}

template <Format F>
MANA_INLINE int SendQueue::push(const ibv_send_wr& wr) {
  if constexpr (F == Format::kExtendedRc) {
    const uint32_t opcode = integer_of(wr.opcode);
    if (opcode == IBV_WR_LOCAL_INV) return push_mm<WqeType::kLocalInv>(wr);
    if (opcode == MANADV_WR_REG_FMR) return push_mm<WqeType::kRegMr>(wr);
  }
  return try_push_plain<F>(wr, wr.sg_list) ? 0 : push_any<F>(wr);
}

template <Format F>
[[gnu::noinline]] int SendQueue::push_any(const ibv_send_wr& wr) {
  using enum WqeType;
  constexpr bool kConnected = F != Format::kUd;
  const uint32_t opcode = integer_of(wr.opcode);
  if (opcode == IBV_WR_SEND) return push_as<F, (kConnected ? kSend : kUdSend)>(wr);
  if (opcode == IBV_WR_SEND_WITH_IMM) return push_as<F, (kConnected ? kSendImm : kUdSendImm)>(wr);
  if constexpr (kConnected) {
    if (opcode == IBV_WR_RDMA_WRITE) return push_as<F, kWrite>(wr);
    if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM) return push_as<F, kWriteImm>(wr);
  }
  if constexpr (kConnected && F != Format::kUc) {
    if (opcode == IBV_WR_RDMA_READ) return push_as<F, kRead>(wr);
    if (opcode == IBV_WR_SEND_WITH_INV) return push_as<F, kSendInv>(wr);
  }
  return EINVAL;
}

template <Format F, WqeType kType>
[[gnu::noinline]] int SendQueue::push_as(const ibv_send_wr& wr) {
  constexpr bool kRead = kType == WqeType::kRead;
  if (uint32_t(wr.num_sge) > (kRead ? max_read_sges_ : max_sges_)) return EINVAL;
  if (F == Format::kUd && !wr.wr.ud.ah) return EINVAL;

  SgeList sges(wr.sg_list, wr.num_sge);
  uint64_t length = 0;
  for (const ibv_sge& sge : sges) length += sge.length;
  const bool copied = wr.send_flags & IBV_SEND_INLINE;
  if (length > max_message_bytes_ || (copied && (kRead || length > slots_.inline_bytes()))) {
    return EINVAL;
  }

  if (kRead && !reserve_read(gdma::wqe_bytes(gdma::kSmallOobEnd, wr.num_sge))) {
    return gate_.closed() ? EINVAL : ENOMEM;
  }
  const uint32_t packets = packets_of(uint32_t(length));
  if (const int error = reserve(packets)) return error;

  ibv_sge copy;
  if (copied) {
    copy = slots_.copy_data(records_.slot_of(cursor_.index), sges);
    sges = SgeList(&copy, length != 0);
  }
  AtCursor place(*this);
  const uint32_t flags = (wr.send_flags | forced_flags_) & kWqeSendFlags;
  const uint32_t fence = F == Format::kExtendedRc ? flags & IBV_SEND_FENCE : 0;
  write<F>(place, wr, {kType, flags - fence, uint32_t(length), packets, sges, fence != 0});
  return 0;
}

template <WqeType kType>
MANA_INLINE int SendQueue::push_mm(const ibv_send_wr& wr) {
  if (kType == WqeType::kRegMr && !mmq_.can_register(fast_region_of(wr))) return EINVAL;
  if (const int error = reserve(0)) return error;

  const uint32_t flags = (wr.send_flags | forced_flags_) & (IBV_SEND_FENCE | IBV_SEND_SIGNALED);
  const uint32_t request = (cursor_.psn - 1).top_bits() + request_flags(flags) + uint32_t(kType);
  SendRecord& record = records_[cursor_.index];
  record.wr_id = wr.wr_id;
  record.request = request;
  record.length = 0;
  record.end_bytes = cursor_.head_bytes;
  mmq_.push<kType>(wr, {.count = side_.mm_count,
                        .send_index = cursor_.index,
                        .request = request,
                        .next_psn = cursor_.psn,
                        .next_ssn = AtCursor(*this).ssn()});
  ++cursor_.index;
  ++side_.mm_count;
  --side_.ssn_offset;
  side_.after_mm = true;
  return 0;
}

uint32_t SendQueue::write_datagram(const SendWqe& wqe, const ibv_send_wr& wr) const {
  const auto& destination = wr.wr.ud;
  const ibv_sge address = slots_.copy_address(
      records_.slot_of(cursor_.index), static_cast<const AddressHandle*>(destination.ah)->vector);
  const uint32_t qkey = destination.remote_qkey & kOwnQkey ? qkey_.load(std::memory_order_relaxed)
                                                           : destination.remote_qkey;
  return send_wqe::store_datagram(ring_, cursor_.head_bytes, base_header_, wqe, wr, qkey, address);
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

MANA_INLINE uint32_t SendQueue::packets_of(uint32_t length) const {
  return length <= mtu_bytes_ ? 1 : ((length - 1) >> mtu_shift_) + 1;
}

// Makes sure of a record and of the PSNs, and moves the limit as far past this request as it can.
// Progress is compared on a circle, so outstanding requests must span less than half of it.
MANA_INLINE int SendQueue::reserve(uint32_t packets) {
  return packets <= 1 && cursor_.index != index_limit_ ? 0 : find_room(packets);
}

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
  side_.published_read_count = side_.read_count;
  if constexpr (kExtended) posted_.mm_count.store(side_.mm_count, std::memory_order_release);
  if (!show_to_poller()) return alert_and_unlock();

  // Microsoft's provider counts each READ, and the kernel's extended QPs count none.
  if (reads != 0) ring_counted_reads(cursor_.index - requests, kExtended ? 0 : reads);
  if (mm_requests != 0) {
    doorbell_.ring(gdma::doorbell::kSendQueue, mmq_.doorbell_value(side_.mm_count));
  }
  if (requests != mm_requests) ring_send_doorbell<F>();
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

#define MANA_INSTANTIATE(F)                                          \
  template int SendQueue::post_list<F>(ibv_send_wr*, ibv_send_wr**); \
  template int SendQueue::push_one<F>(const ibv_send_wr&);           \
  template int SendQueue::publish_all_rings_and_unlock<F>();
MANA_INSTANTIATE(Format::kLegacyRc)
MANA_INSTANTIATE(Format::kExtendedRc)
MANA_INSTANTIATE(Format::kUc)
MANA_INSTANTIATE(Format::kUd)
#undef MANA_INSTANTIATE

}  // namespace mana
