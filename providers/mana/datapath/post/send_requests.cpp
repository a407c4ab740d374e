// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The part of SendQueue that takes long lists, and requests that are not plain.
#include "providers/mana/datapath/post/send_writing.h"

namespace mana {

template <Format F>
[[gnu::noinline]] int SendQueue::post_list_and_unlock(ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  do {
    if (wr->num_sge == 1 && !(wr->send_flags & IBV_SEND_INLINE)) {
      Head at = position_.head;  // a copy can stay in registers
      while (try_push_plain<F>(at, *wr, SgeCopy::kAsVector) && (wr = wr->next)) continue;
      position_.head = at;
      if (!wr) break;
    }
    if (const int error = push<F>(*wr)) {
      *bad_wr = wr;
      publish_all_rings_and_unlock<F>();
      return error;
    }
  } while ((wr = wr->next));
  return publish_and_unlock<F>();
}

template <Format F>
int SendQueue::push(const ibv_send_wr& wr) {
  const uint32_t verb = integer_of(wr.opcode);
  if (F == Format::kLegacyRc && verb == IBV_WR_LOCAL_INV) return push_legacy_invalidation(wr);
  const auto push_as = [&]<class Op>(Op) MANA_INLINE_LAMBDA {
    if constexpr (Op::kValue.action == Opcode::kManages) {
      return push_mm<Op>(wr);
    } else {
      return wr.send_flags & IBV_SEND_INLINE ? push_transfer<F, Op, true>(wr)
                                             : push_transfer<F, Op, false>(wr);
    }
  };
  return with_opcode<F>(verb, push_as, EINVAL);
}

template <Format F, class Op, bool kInline>
[[gnu::noinline]] int SendQueue::push_transfer(const ibv_send_wr& wr) {
  constexpr const Opcode& op = Op::kValue;
  const SgeList sges(wr.sg_list, uint32_t(wr.num_sge));
  if (sges.size() > max_sges_ || (F == Format::kUd && !wr.wr.ud.ah)) return EINVAL;
  Data data;
  ibv_sge copy;
  if constexpr (kInline) {
    if (!fits_inline(op, sges, data.length)) return EINVAL;
    data.packets = packets_of(data.length);
    if (const int error = reserve(op, 1, data.packets)) return error;
    copy = copy_inline(position_.index(), sges);
    data.sges = SgeList(&copy, data.length != 0);
  } else if (const int error = admit(op, sges, data)) {
    return error;
  }
  const Entry<F> entry = entry_at<F>(position_.head, true);
  write_descriptor(position_.head, entry, op, wr, flags_of(wr));
  if constexpr (F == Format::kUd) write_destination(entry.wqe, position_.index(), wr);
  write_data_and_advance(position_.head, entry, op, data);
  return 0;
}

// The request takes a record, so that it completes in posting order, but no PSN and no SSN.
template <class Op>
[[gnu::noinline]] int SendQueue::push_mm(const ibv_send_wr& wr) {
  constexpr const Opcode& op = Op::kValue;
  if (!mmq_.accepts(op, wr)) return EINVAL;
  if (const int error = reserve(op, 0, 0)) return error;

  Head& at = position_.head;
  const uint32_t flags = flags_of(wr) & (IBV_SEND_FENCE | IBV_SEND_SIGNALED);
  SendRecord& record = *at.record++;
  record.wr_id = wr.wr_id;
  record.request = request_word(op, flags, at.psn - 1);
  record.length = 0;
  record.end_bytes = at.bytes;
  at.signaled.spoil();  // the poller must now consult the MMQ for every report
  const MmQueue::Sends sends{position_.index(), at.psn, at.ssn,
                             bool(position_.added_flags & kWaitsForMmq), gate_};
  if (mmq_.push(position_.mm, op, wr, flags, sends)) position_.added_flags |= kWaitsForMmq;
  position_.only_sends = false;
  ++position_.index_offset;
  --position_.ssn_limit;
  return 0;
}

// A legacy QP has no MMQ, and its PD no key that can be invalidated, so the request has to fail. It
// becomes a WRITE from a range that no MR can hold, which the adapter fails in its turn.
[[gnu::noinline]] int SendQueue::push_legacy_invalidation(const ibv_send_wr& wr) {
  if (!takes_invalidations_) return EINVAL;
  ibv_sge wrapping{.addr = UINT64_MAX, .length = 2, .lkey = 0};
  return push<Format::kLegacyRc>({.wr_id = wr.wr_id,
                                  .sg_list = &wrapping,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_RDMA_WRITE,
                                  .send_flags = wr.send_flags & IBV_SEND_SIGNALED});
}

void SendQueue::write_destination(const SendWqe<Format::kUd>& wqe, uint32_t index,
                                  const ibv_send_wr& wr) const {
  const auto& [ah, qp_num, qkey] = wr.wr.ud;
  wqe.store_destination(
      slots_.copy_address(records_.slot_of(index), static_cast<AddressHandle*>(ah)->vector), qp_num,
      qkey & kOwnQkey ? qkey_.load(std::memory_order_relaxed) : qkey);
}

// The READ ring goes first and the send ring last, so that no request finds its parts missing.
template <Format F>
[[gnu::noinline]] int SendQueue::publish_all_rings_and_unlock() {
  constexpr bool kExtended = F == Format::kExtendedRc;
  SendPosition& at = position_;
  const uint32_t requests = unpublished();
  const uint32_t reads = at.reads.unpublished();
  const uint32_t mm_requests = kExtended ? std::exchange(at.mm.unpublished, 0) : 0;
  const uint32_t mm_wqes =
      kExtended ? at.mm.count - posted_.mm_count.load(std::memory_order_relaxed) : 0;
  at.reads.published_count = at.reads.count;
  at.only_sends = true;
  if constexpr (kExtended) posted_.mm_count.store(at.mm.count, std::memory_order_release);
  if (requests != 0 && !show_to_poller()) return alert_and_unlock();

  // Microsoft's provider counts each READ, and the kernel's extended QPs count none.
  if (reads != 0) {
    reads_.ring(doorbell_, at.reads, kExtended ? 0 : reads, records_, at.index() - requests);
  }
  if (mm_wqes != 0) mmq_.ring(doorbell_, at.mm);
  if (requests != mm_requests) ring_send_doorbell<F>();
  // No CQE need come that would make the poller look at a request without a WQE.
  if (mm_wqes != mm_requests) return alert_and_unlock();
  lock_.unlock();
  return 0;
}

#define MANA_INSTANTIATE(F)                                                     \
  template int SendQueue::post_list_and_unlock<F>(ibv_send_wr*, ibv_send_wr**); \
  template int SendQueue::push<F>(const ibv_send_wr&);                          \
  template int SendQueue::publish_all_rings_and_unlock<F>();
MANA_INSTANTIATE(Format::kLegacyRc)
MANA_INSTANTIATE(Format::kExtendedRc)
MANA_INSTANTIATE(Format::kUc)
MANA_INSTANTIATE(Format::kUd)
#undef MANA_INSTANTIATE

}  // namespace mana
