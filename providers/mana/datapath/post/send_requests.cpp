// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The part of SendQueue that takes lists, and requests that are not plain.
#include "providers/mana/datapath/base/c_enum.h"
#include "providers/mana/datapath/post/send_writing.h"

namespace mana {
namespace {

using gdma::WqeType;

// A Q_Key with this bit stands for the QP's own.
constexpr uint32_t kOwnQkey = 1u << 31;

}  // namespace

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
    if (opcode == IBV_WR_LOCAL_INV) return push_invalidation(wr);
    if (opcode == MANADV_WR_REG_FMR) return push_registration(wr);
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
  if constexpr (F == Format::kLegacyRc) {
    if (opcode == IBV_WR_LOCAL_INV && takes_invalidations_) return push_legacy_invalidation(wr);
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

// The MMQ runs beside the send queue, and a failure in it stops the whole QP at once. So a request
// that is not sure to succeed is fenced, which lets the sends before it finish first.
MANA_INLINE int SendQueue::push_registration(const ibv_send_wr& wr) {
  const FastRegion* region = fast_region_of(wr);
  if (!mmq_.can_register(region)) return EINVAL;
  if (const int error = reserve(0)) return error;

  FmrState& fmr = *region->state;
  const uint32_t generation =
      gate_.failed() ? fmr.registration_discarded() : fmr.registration_posted();
  write_mm<WqeType::kRegMr>(wr, fmr.previous_in_doubt() ? IBV_SEND_FENCE : 0, &fmr, generation);
  return 0;
}

MANA_INLINE int SendQueue::push_invalidation(const ibv_send_wr& wr) {
  if (const int error = reserve(0)) return error;

  FmrState* fmr = mmq_.find_fmr(wr.invalidate_rkey);
  const uint32_t tag = gdma::memory_key::Tag::get(wr.invalidate_rkey);
  const auto [generation, sure] = fmr ? fmr->invalidation_posted(tag) : FmrState::Invalidation{};
  if (!sure) [[unlikely]] {
    return push_unsure_invalidation(wr, fmr, generation);
  }
  write_mm<WqeType::kLocalInv>(wr, 0, fmr, generation);
  return 0;
}

// The adapter would fail the QP for a dead key. Where the application cannot know that the key is
// dead, the request gets only a record, and succeeds in its turn.
[[gnu::noinline]] int SendQueue::push_unsure_invalidation(const ibv_send_wr& wr, FmrState* fmr,
                                                          uint32_t generation) {
  const uint32_t tag = gdma::memory_key::Tag::get(wr.invalidate_rkey);
  if (fmr && fmr->flushed_and_dead(tag) && !gate_.failed()) {
    record_mm(wr, WqeType::kLocalInv, 0);
    ++side_.unpublished_without_wqe;
  } else {
    write_mm<WqeType::kLocalInv>(wr, IBV_SEND_FENCE, fmr, generation);
  }
  return 0;
}

// A legacy QP has no MMQ, and its PD no key that can be invalidated, so the request has to fail. It
// becomes a WRITE from a range that no MR can hold, which the adapter fails in its turn.
int SendQueue::push_legacy_invalidation(const ibv_send_wr& wr) {
  ibv_sge wrapping{.addr = UINT64_MAX, .length = 2, .lkey = 0};
  const ibv_send_wr write{.wr_id = wr.wr_id,
                          .sg_list = &wrapping,
                          .num_sge = 1,
                          .send_flags = wr.send_flags & IBV_SEND_SIGNALED};
  return push_as<Format::kLegacyRc, WqeType::kWrite>(write);
}

// Takes the next record for a request that uses no PSN and no SSN. Returns its request word.
MANA_INLINE uint32_t SendQueue::record_mm(const ibv_send_wr& wr, WqeType type,
                                          uint32_t added_flags) {
  const uint32_t flags =
      (wr.send_flags | forced_flags_ | added_flags) & (IBV_SEND_FENCE | IBV_SEND_SIGNALED);
  const uint32_t request = (cursor_.psn - 1).top_bits() + request_flags(flags) + uint32_t(type);
  SendRecord& record = records_[cursor_.index];
  record.wr_id = wr.wr_id;
  record.request = request;
  record.length = 0;
  record.end_bytes = cursor_.head_bytes;
  ++cursor_.index;
  --side_.ssn_offset;
  return request;
}

template <WqeType kType>
MANA_INLINE void SendQueue::write_mm(const ibv_send_wr& wr, uint32_t added_flags, FmrState* fmr,
                                     uint32_t generation) {
  const MmQueue::Place place{.count = side_.mm_count,
                             .send_index = cursor_.index,
                             .request = record_mm(wr, kType, added_flags),
                             .next_psn = cursor_.psn,
                             .next_ssn = AtCursor(*this).ssn()};
  mmq_.push<kType>(wr, place, fmr, generation);
  ++side_.mm_count;
  side_.after_mm = true;
}

uint32_t SendQueue::write_datagram(const SendWqe& wqe, const ibv_send_wr& wr) const {
  const auto& destination = wr.wr.ud;
  const ibv_sge address = slots_.copy_address(
      records_.slot_of(cursor_.index), static_cast<const AddressHandle*>(destination.ah)->vector);
  const uint32_t qkey = destination.remote_qkey & kOwnQkey ? qkey_.load(std::memory_order_relaxed)
                                                           : destination.remote_qkey;
  return send_wqe::store_datagram(ring_, cursor_.head_bytes, base_header_, wqe, wr, qkey, address);
}

#define MANA_INSTANTIATE(F)                                          \
  template int SendQueue::post_list<F>(ibv_send_wr*, ibv_send_wr**); \
  template int SendQueue::push_one<F>(const ibv_send_wr&);
MANA_INSTANTIATE(Format::kLegacyRc)
MANA_INSTANTIATE(Format::kExtendedRc)
MANA_INSTANTIATE(Format::kUc)
MANA_INSTANTIATE(Format::kUd)
#undef MANA_INSTANTIATE

}  // namespace mana
