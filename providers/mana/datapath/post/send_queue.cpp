// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/post/send_queue.h"

#include <optional>

namespace mana {
namespace {

using gdma::WqeType;

// A Q_Key with this bit stands for the QP's own.
constexpr uint32_t kOwnQkey = 1u << 31;

template <Format F>
std::optional<WqeType> wqe_type_of(ibv_wr_opcode opcode) {
  using enum WqeType;
  constexpr bool kConnected = F != Format::kUd;
  constexpr bool kReliable = F == Format::kLegacyRc || F == Format::kExtendedRc;
  if (opcode == IBV_WR_SEND) return kConnected ? kSend : kUdSend;
  if (opcode == IBV_WR_SEND_WITH_IMM) return kConnected ? kSendImm : kUdSendImm;
  if (kConnected && opcode == IBV_WR_RDMA_WRITE) return kWrite;
  if (kConnected && opcode == IBV_WR_RDMA_WRITE_WITH_IMM) return kWriteImm;
  if (kReliable && opcode == IBV_WR_RDMA_READ) return kRead;
  if (kReliable && opcode == IBV_WR_SEND_WITH_INV) return kSendInv;
  return std::nullopt;
}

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
[[gnu::noinline]] int SendQueue::finish_post(ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  int error = 0;
  while (wr && !(error = push_any<F>(*wr))) wr = push_plain_run<F>(wr->next);
  if (error) *bad_wr = wr;
  commit<F>();
  return error;
}

template <Format F>
[[gnu::noinline]] int SendQueue::push_any(const ibv_send_wr& wr) {
  const uint32_t flags = (wr.send_flags | forced_flags_) & kWqeSendFlags;
  const std::optional<WqeType> type = wqe_type_of<F>(wr.opcode);
  if (!type) {
    const bool manages_memory = wr.opcode == IBV_WR_LOCAL_INV || wr.opcode == MANADV_WR_REG_FMR;
    return F == Format::kExtendedRc && manages_memory ? push_mm(wr, flags) : EINVAL;
  }
  const bool read = *type == WqeType::kRead;
  if (uint32_t(wr.num_sge) > (read ? max_read_sges_ : max_sges_)) return EINVAL;
  if (F == Format::kUd && !wr.wr.ud.ah) return EINVAL;

  SgeList sges(wr.sg_list, wr.num_sge);
  uint64_t length = 0;
  for (const ibv_sge& sge : sges) length += sge.length;
  const bool copied = wr.send_flags & IBV_SEND_INLINE;
  if (length > max_message_bytes_ || (copied && (read || length > slots_.inline_bytes()))) {
    return EINVAL;
  }

  if (read && !reserve_read(gdma::wqe_bytes(gdma::kSmallOobEnd, wr.num_sge))) {
    return gate_.closed() ? EINVAL : ENOMEM;
  }
  const uint32_t packets = packets_of(uint32_t(length));
  if (const int error = reserve(packets)) return error;

  ibv_sge copy;
  if (copied) {
    copy = slots_.copy_data(records_.slot_of(cursor_.index), sges);
    sges = SgeList(&copy, length != 0);
  }
  const bool after_mm = F == Format::kExtendedRc && std::exchange(side_.after_mm, false);
  write<F>(cursor_, wr, {*type, flags, uint32_t(length), packets, sges, after_mm});
  return 0;
}

int SendQueue::push_mm(const ibv_send_wr& wr, uint32_t send_flags) {
  if (!mmq_.accepts(wr)) return EINVAL;
  if (const int error = reserve(0)) return error;

  const WqeType type = mmq_.push(wr, send_flags,
                                 {.count = side_.mm_count,
                                  .send_index = cursor_.index,
                                  .next_psn = cursor_.psn,
                                  .next_ssn = gdma::Ssn(cursor_.index + side_.ssn_offset)});
  records_[cursor_.index++] = {
      .wr_id = wr.wr_id,
      .request = (cursor_.psn - 1).top_bits() | request_flags(send_flags) | uint32_t(type),
      .end_bytes = cursor_.head_bytes};
  ++side_.mm_count;
  ++side_.unrung_mm;
  --side_.ssn_offset;
  side_.after_mm = true;
  index_limit_ = cursor_.index;  // the next send needs a fence, so it is not plain
  return 0;
}

uint32_t SendQueue::write_datagram(const SendWqe& wqe, const ibv_send_wr& wr) const {
  const auto& destination = wr.wr.ud;
  const ibv_sge address = slots_.copy_address(
      records_.slot_of(cursor_.index), static_cast<const AddressHandle*>(destination.ah)->vector);
  const uint32_t qkey = destination.remote_qkey & kOwnQkey ? qkey_.load(std::memory_order_relaxed)
                                                           : destination.remote_qkey;
  return send_wqe::store_datagram(ring_, cursor_.head_bytes, shared_header_, wqe, wr, qkey,
                                  address);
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
  if (packets <= 1 && cursor_.index != index_limit_) return 0;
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
[[gnu::noinline]] void SendQueue::publish_all_rings() {
  constexpr bool kExtended = F == Format::kExtendedRc;
  const uint32_t requests = unpublished();
  const uint32_t reads = std::exchange(side_.unrung_reads, 0);
  const uint32_t mm_requests = kExtended ? std::exchange(side_.unrung_mm, 0) : 0;
  if constexpr (kExtended) posted_.mm_count.store(side_.mm_count, std::memory_order_release);
  if (!gate_.publish(posted_.index, cursor_.index)) return notifier_.alert(tracker_);

  // Microsoft's provider counts each READ, and the kernel's extended QPs count none.
  if (reads != 0) ring_counted_reads(cursor_.index - requests, kExtended ? 0 : reads);
  if (mm_requests != 0) {
    doorbell_.ring(gdma::doorbell::kSendQueue, mmq_.doorbell_value(side_.mm_count));
  }
  if (requests != mm_requests) ring_send_doorbell<F>();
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

void SendQueue::abort(const Checkpoint& checkpoint) {
  mmq_.withdraw(checkpoint.side.mm_count, side_.mm_count);
  cursor_ = checkpoint.cursor;
  side_ = checkpoint.side;
  index_limit_ = cursor_.index;
  read_limit_bytes_ = side_.read_head_bytes;
  lock_.unlock();
}

void SendQueue::set_mtu(uint32_t mtu_bytes) {
  mtu_bytes_ = mtu_bytes;
  mtu_shift_ = std::countr_zero(mtu_bytes);
  if (format_ == Format::kUd) max_message_bytes_ = mtu_bytes;
  shared_header_ = send_wqe::shared_header(format_, mtu_bytes, fixed_bytes_);
}

void SendQueue::open(gdma::Psn first_psn, uint32_t mtu_bytes) {
  const Guard guard(lock_);
  cursor_.psn = first_psn;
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

#define MANA_INSTANTIATE(F)                                            \
  template int SendQueue::finish_post<F>(ibv_send_wr*, ibv_send_wr**); \
  template int SendQueue::push_any<F>(const ibv_send_wr&);             \
  template void SendQueue::publish_all_rings<F>();
MANA_INSTANTIATE(Format::kLegacyRc)
MANA_INSTANTIATE(Format::kExtendedRc)
MANA_INSTANTIATE(Format::kUc)
MANA_INSTANTIATE(Format::kUd)
#undef MANA_INSTANTIATE

}  // namespace mana
