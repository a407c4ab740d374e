// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The part of SendQueue that writes a request, which is inlined into every way of posting. Constant
// arguments fold away, so each opcode of a plain request becomes a short run of stores.
#pragma once

#include "providers/mana/datapath/post/send_queue.h"

namespace mana {

// Works on the queue's own cursor, for any request.
class SendQueue::AtCursor {
 public:
  explicit AtCursor(SendQueue& queue) : queue_(queue), cursor_(queue.cursor_) {}

  MANA_INLINE gdma::Psn psn() const { return cursor_.psn; }
  MANA_INLINE uint32_t ssn() const {
    return gdma::Ssn(cursor_.index + queue_.side_.ssn_offset).raw();
  }
  MANA_INLINE SendRecord& record() const { return queue_.records_[cursor_.index]; }
  MANA_INLINE WqeSpace space() const {
    const WorkRing& ring = queue_.ring_;
    const uint32_t position = cursor_.head_bytes;
    return {ring.at(position), ring.at(position + gdma::kUnitBytes), ring, position};
  }

  template <Format F>
  MANA_INLINE void pass(const WqeSpace& space, uint32_t bytes, const Request& request,
                        size_t sges) {
    if constexpr (F == Format::kLegacyRc) queue_.newest_bytes_ = space.position;
    if constexpr (F == Format::kExtendedRc) {
      queue_.finish_extended_wqe(space.first_unit, sges, request.send_flags & IBV_SEND_FENCE);
    }
    cursor_.head_bytes = space.position + bytes;
    cursor_.psn += request.packets;
    ++cursor_.index;
  }

 private:
  SendQueue& queue_;
  Cursor& cursor_;
};

// Works in registers, for plain requests between which neither ring nor records wrap.
class SendQueue::InRun {
 public:
  explicit InRun(SendQueue& queue)
      : ring_(queue.ring_),
        wqe_(ring_.at(queue.cursor_.head_bytes)),
        record_(&queue.records_[queue.cursor_.index]),
        head_bytes_(queue.cursor_.head_bytes),
        psn_(queue.cursor_.psn),
        ssn_(AtCursor(queue).ssn()) {}

  MANA_INLINE gdma::Psn psn() const { return psn_; }
  MANA_INLINE uint32_t ssn() const { return ssn_; }
  MANA_INLINE SendRecord& record() const { return *record_; }
  MANA_INLINE WqeSpace space() const { return {wqe_, wqe_ + gdma::kUnitBytes, ring_, head_bytes_}; }

  template <Format F>
  MANA_INLINE void pass(const WqeSpace& /*space*/, uint32_t bytes, const Request& /*request*/,
                        size_t /*sges*/) {
    wqe_ += bytes;
    head_bytes_ += bytes;
    ++record_;
    psn_ += 1;
    ++ssn_;
  }

 private:
  const WorkRing& ring_;
  std::byte* wqe_;
  SendRecord* record_;
  uint32_t head_bytes_;
  gdma::Psn psn_;
  uint32_t ssn_;
};

template <Format F>
MANA_INLINE bool SendQueue::try_push_plain(const ibv_send_wr& wr, const ibv_sge* sge) {
  AtCursor place(*this);
  return F != Format::kUd && cursor_.index != index_limit_ && try_write_plain<F>(place, wr, sge);
}

template <Format F, class Place>
MANA_INLINE bool SendQueue::try_write_plain(Place& place, const ibv_send_wr& wr,
                                            const ibv_sge* sge) {
  using enum gdma::WqeType;
  constexpr uint32_t kPlainFlags =
      F == Format::kExtendedRc ? kWqeSendFlags & ~IBV_SEND_FENCE : kWqeSendFlags;
  const uint32_t flags = wr.send_flags | forced_flags_;
  const uint32_t length = sge->length;
  if (flags & ~kPlainFlags || length > mtu_bytes_) [[unlikely]] {
    return false;
  }
  const SgeList sges(sge, 1);
  const uint32_t opcode = integer_of(wr.opcode);
  if (opcode == IBV_WR_RDMA_WRITE) {
    write<F>(place, wr, {kWrite, flags, length, 1, sges});
  } else if (opcode == IBV_WR_SEND) {
    write<F>(place, wr, {kSend, flags, length, 1, sges});
  } else if (F != Format::kUc && opcode == IBV_WR_RDMA_READ &&
             side_.read_head_bytes != read_limit_bytes_) {
    write<F>(place, wr, {kRead, flags, length, 1, sges});
  } else if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
    write<F>(place, wr, {kWriteImm, flags, length, 1, sges});
  } else if (opcode == IBV_WR_SEND_WITH_IMM) {
    write<F>(place, wr, {kSendImm, flags, length, 1, sges});
  } else {
    return false;
  }
  return true;
}

template <Format F, class Place>
MANA_INLINE void SendQueue::write(Place& place, const ibv_send_wr& wr, const Request& request) {
  using namespace gdma;
  // The extended format keeps the request word's fence bit for another purpose.
  const uint32_t flags = F == Format::kExtendedRc && request.send_flags & IBV_SEND_FENCE
                             ? request.send_flags - IBV_SEND_FENCE
                             : request.send_flags;
  SendWqe wqe{.type = request.type,
              .request = place.psn().top_bits() + request_flags(flags) + uint32_t(request.type),
              .ssn = place.ssn(),
              .length = request.length,
              .sges = request.sges};

  SendRecord& record = place.record();
  record.wr_id = wr.wr_id;
  record.request = wqe.request + Psn(request.packets - 1).top_bits();
  record.length = request.length;
  if (request.type == WqeType::kRead) {
    record.read_start_bytes = side_.read_head_bytes;
    write_read_destination<F>(place.psn(), wqe);
  }

  const WqeSpace space = place.space();
  uint32_t bytes;
  if constexpr (F == Format::kExtendedRc) {
    bytes = fixed_bytes_;
    send_wqe::store_extended(space.first_unit, shared_header_, wqe, wr);
  } else if constexpr (F == Format::kUd) {
    bytes = write_datagram(wqe, wr);
  } else {
    bytes = send_wqe::store_legacy(space, shared_header_, wqe, wr);
  }
  record.end_bytes = space.position + bytes;
  place.template pass<F>(space, bytes, request, wqe.sges.size());
}

// A READ is two WQEs: its list goes to the requester RQ, and the request keeps only the length.
template <Format F>
MANA_INLINE void SendQueue::write_read_destination(gdma::Psn first_psn, SendWqe& wqe) {
  constexpr bool kExtended = F == Format::kExtendedRc;
  const uint64_t oob = gdma::word_pair(first_psn.raw(), kExtended ? wqe.ssn : 0);
  side_.read_head_bytes += read_ring_.store_scatter_wqe(
      side_.read_head_bytes, gdma::wqe_header::CheckSn::kMask, oob, std::exchange(wqe.sges, {}));
  ++side_.unrung_reads;
  if constexpr (kExtended) wqe.rsn = side_.rsn++;
}

MANA_INLINE void SendQueue::finish_extended_wqe(std::byte* wqe, size_t sges, bool after_reads) {
  send_wqe::clear_spare_slots(wqe, fixed_bytes_, sges);
  if (side_.after_mm) [[unlikely]] {
    side_.after_mm = false;
    send_wqe::fence_on_mmq(wqe, gdma::Fsn(side_.mm_count + 1), after_reads);
  } else if (after_reads) {
    send_wqe::fence_on_reads(wqe);
  }
}

}  // namespace mana
