// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The part of SendQueue that writes a request, which is inlined into every way of posting. Constant
// arguments fold away, so each opcode of a plain request becomes a short run of stores.
#pragma once

#include "providers/mana/datapath/post/send_queue.h"

namespace mana {

// A request's SGE count and opcode are neighbours, so one comparison checks both.
MANA_INLINE uint64_t shape_of(const ibv_send_wr& wr) {
  static_assert(offsetof(ibv_send_wr, opcode) == offsetof(ibv_send_wr, num_sge) + 4);
  uint64_t shape;
  std::memcpy(&shape, reinterpret_cast<const std::byte*>(&wr) + offsetof(ibv_send_wr, num_sge), 8);
  return shape;
}
constexpr uint64_t one_sge(ibv_wr_opcode opcode) {
  return gdma::word_pair(1, opcode);
}

// Works on the queue's own cursor, for any request.
class SendQueue::AtCursor {
 public:
  static constexpr SgeCopy kSgeCopy = SgeCopy::kByHalves;

  explicit AtCursor(SendQueue& queue) : queue_(queue), cursor_(queue.cursor_) {}

  MANA_INLINE gdma::Psn psn() const { return cursor_.psn; }
  MANA_INLINE uint32_t ssn() const {
    return gdma::Ssn(cursor_.index + queue_.side_.ssn_offset).raw();
  }
  MANA_INLINE SendRecord& record() const { return queue_.records_[cursor_.index]; }
  MANA_INLINE const WorkRing& ring() const { return queue_.ring_; }
  MANA_INLINE uint32_t fixed_bytes() const { return queue_.fixed_bytes_; }
  MANA_INLINE uint32_t position() const { return cursor_.head_bytes; }
  MANA_INLINE std::byte* first_unit() const { return ring().at(position()); }
  MANA_INLINE std::byte* second_unit() const { return ring().at(position() + gdma::kUnitBytes); }

  // Among many QPs the next request would find both its lines in memory, and the doorbell waits
  // for them. Asked for now, they stay in an outer cache at least.
  MANA_INLINE void prefetch_next() const {
    cpu::prefetch_for_writing(&record(), 2 * sizeof(SendRecord) - 1);
    cpu::prefetch_for_writing(first_unit(), kShortWqeBytes);
  }

  MANA_INLINE void finish_extended(std::byte* wqe, size_t sges, bool after_reads) {
    send_wqe::clear_spare_slots(wqe, queue_.fixed_bytes_, sges);
    if (queue_.side_.after_mm) [[unlikely]] {
      queue_.side_.after_mm = false;
      send_wqe::fence_on_mmq(wqe, gdma::Fsn(queue_.side_.mm_count + 1), after_reads);
    } else if (after_reads) {
      send_wqe::fence_on_reads(wqe);
    }
  }

  template <Format F>
  MANA_INLINE void pass(uint32_t bytes, uint32_t packets) {
    if constexpr (F == Format::kLegacyRc) queue_.newest_bytes_ = position();
    cursor_.head_bytes += bytes;
    cursor_.psn += packets;
    ++cursor_.index;
  }

 private:
  SendQueue& queue_;
  Cursor& cursor_;
};

// Works in registers, for plain requests between which neither ring nor records wrap.
class SendQueue::InRun {
 public:
  static constexpr SgeCopy kSgeCopy = SgeCopy::kAsVector;

  explicit InRun(SendQueue& queue)
      : ring_(queue.ring_),
        fixed_bytes_(queue.fixed_bytes_),
        wqe_(ring_.at(queue.cursor_.head_bytes)),
        record_(&queue.records_[queue.cursor_.index]),
        head_bytes_(queue.cursor_.head_bytes),
        psn_(queue.cursor_.psn),
        ssn_(AtCursor(queue).ssn()) {}

  MANA_INLINE gdma::Psn psn() const { return psn_; }
  MANA_INLINE uint32_t ssn() const { return ssn_; }
  MANA_INLINE SendRecord& record() const { return *record_; }
  MANA_INLINE const WorkRing& ring() const { return ring_; }
  MANA_INLINE uint32_t fixed_bytes() const { return fixed_bytes_; }
  MANA_INLINE uint32_t position() const { return head_bytes_; }
  MANA_INLINE std::byte* first_unit() const { return wqe_; }
  MANA_INLINE std::byte* second_unit() const { return wqe_ + gdma::kUnitBytes; }

  // The CPU follows a run by itself.
  void prefetch_next() const {}

  // A run has no fences, and its spare slots are cleared after it.
  void finish_extended(std::byte* /*wqe*/, size_t /*sges*/, bool /*after_reads*/) {}

  template <Format F>
  MANA_INLINE void pass(uint32_t bytes, uint32_t /*packets*/) {
    wqe_ += bytes;
    head_bytes_ += bytes;
    ++record_;
    psn_ += 1;
    ++ssn_;
  }

 private:
  const WorkRing& ring_;
  const uint32_t fixed_bytes_;
  std::byte* wqe_;
  SendRecord* record_;
  uint32_t head_bytes_;
  gdma::Psn psn_;
  uint32_t ssn_;
};

template <Format F>
MANA_INLINE int SendQueue::post(ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  if (!wr) [[unlikely]] {
    return 0;
  }
  lock_.lock();
  if (wr->next || !try_push_plain<F>(*wr, wr->sg_list)) return post_list<F>(wr, bad_wr);
  return publish_and_unlock<F, true>();
}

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
  const auto try_as = [&](gdma::WqeType type) __attribute__((always_inline)) {
    const uint32_t flags = wr.send_flags | forced_flags_;
    const uint32_t length = sge->length;
    if (flags & ~kPlainFlags || length > mtu_bytes_) [[unlikely]] {
      return false;
    }
    write<F>(place, wr, {type, flags, length, 1, SgeList(sge, 1)});
    return true;
  };

  const uint64_t shape = shape_of(wr);
  if (shape == one_sge(IBV_WR_RDMA_WRITE)) [[likely]] {
    return try_as(kWrite);
  }
  if (shape == one_sge(IBV_WR_SEND)) return try_as(kSend);
  if (F != Format::kUc && shape == one_sge(IBV_WR_RDMA_READ)) {
    return side_.read_head_bytes != read_limit_bytes_ && try_as(kRead);
  }
  if (shape == one_sge(IBV_WR_RDMA_WRITE_WITH_IMM)) return try_as(kWriteImm);
  return shape == one_sge(IBV_WR_SEND_WITH_IMM) && try_as(kSendImm);
}

template <Format F, class Place>
MANA_INLINE void SendQueue::write(Place& place, const ibv_send_wr& wr, const Request& request) {
  using namespace gdma;
  SendWqe wqe{.type = request.type,
              .request = place.psn().top_bits() + request_flags(request.send_flags) +
                         uint32_t(request.type),
              .length = request.length,
              .sges = request.sges,
              .sge_copy = Place::kSgeCopy};

  SendRecord& record = place.record();
  place.prefetch_next();
  record.wr_id = wr.wr_id;
  record.request = wqe.request + Psn(request.packets - 1).top_bits();
  record.length = request.length;
  if (request.type == WqeType::kRead) {
    record.read_start_bytes = side_.read_head_bytes;
    write_read_destination<F>(place.psn(), place.ssn(), wqe);
  }

  uint32_t bytes;
  if constexpr (F == Format::kExtendedRc) {
    std::byte* const start = place.first_unit();
    send_wqe::store_extended(start, base_header_, place.ssn(), wqe, wr);
    place.finish_extended(start, wqe.sges.size(), request.after_reads);
    bytes = place.fixed_bytes();
  } else if constexpr (F == Format::kUd) {
    bytes = write_datagram(wqe, wr);
  } else {
    bytes = send_wqe::store_legacy(place, base_header_, wqe, wr);
  }
  place.template pass<F>(bytes, request.packets);
  record.end_bytes = place.position();
}

// A READ is two WQEs: its list goes to the requester RQ, and the request keeps only the length.
template <Format F>
MANA_INLINE void SendQueue::write_read_destination(gdma::Psn first_psn, uint32_t ssn,
                                                   SendWqe& wqe) {
  using namespace gdma;
  std::byte* const destination = read_ring_.at(side_.read_head_bytes);
  side_.read_head_bytes +=
      read_ring_.store_scatter_wqe(side_.read_head_bytes, wqe_header::CheckSn::kMask,
                                   first_psn.raw(), std::exchange(wqe.sges, {}), wqe.sge_copy);
  ++side_.read_count;
  if constexpr (F == Format::kExtendedRc) {
    wqe.rsn = uint16_t(side_.read_count);
    store(destination + read_oob::kSsn, ssn);
  }
}

}  // namespace mana
