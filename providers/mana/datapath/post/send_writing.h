// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The parts of SendQueue that are inlined into every way of posting. Constant arguments fold away,
// so each opcode of a plain request becomes a short run of stores.
#pragma once

#include "providers/mana/datapath/base/c_enum.h"
#include "providers/mana/datapath/post/send_queue.h"

namespace mana {

// `flags` must be as flags_of() gives them.
template <Format F>
MANA_INLINE void SendQueue::write_descriptor(Head& at, const Entry<F>& entry, const Opcode& op,
                                             const ibv_send_wr& wr, uint32_t flags) {
  const uint32_t request = request_word(op, flags, at.psn);
  entry.record.wr_id = wr.wr_id;
  entry.record.request = request;
  entry.wqe.store_descriptor(op, wr, request, at.ssn, uint16_t(position_.reads.count + 1));
  if (MANA_UNLIKELY(F == Format::kExtendedRc && (flags & (IBV_SEND_FENCE | kWaitsForMmq)))) {
    entry.wqe.store_fences(request, flags, gdma::Fsn(position_.mm.count + 1));
    position_.added_flags &= ~kWaitsForMmq;
  }
  at.signaled.count(request);
}

// Returns where the first SGE went.
template <Format F>
MANA_INLINE std::byte* SendQueue::write_data_and_advance(Head& at, const Entry<F>& entry,
                                                         const Opcode& op, const Data& data) {
  constexpr bool kExtended = F == Format::kExtendedRc;
  const auto& [record, wqe] = entry;
  const bool reads = op.action == Opcode::kReads;
  std::byte* first_sge = wqe.first_sge(op);
  record.length = data.length;
  if (data.packets != 1) record.request += gdma::Psn(data.packets - 1).top_bits();
  const uint32_t bytes = wqe.store_data(op, reads ? SgeList() : data.sges, data.length, data.copy);
  if (reads) {
    position_.only_sends = false;
    record.read_start_bytes = position_.reads.head_bytes;
    first_sge = reads_.push(position_.reads, at.psn, kExtended ? at.ssn : 0, data.sges, data.copy);
  }
  position_.newest_wqe_bytes = bytes;
  record.end_bytes = at.bytes += bytes;
  at.record += 1;
  at.wqe += bytes;
  at.ssn += 1;
  at.psn += data.packets;

  // The limit counted on a short WQE, so a longer one brings the ring's end nearer.
  if (!kExtended && bytes > kShortWqeBytes) {
    position_.ssn_limit -= std::min(position_.ssn_limit - at.ssn, (bytes - 1) / kShortWqeBytes);
  }
  return first_sge;
}

MANA_INLINE int SendQueue::admit(const Opcode& op, SgeList sges, Data& data) {
  if (sges.size() > (op.action == Opcode::kReads ? reads_.max_sges() : max_sges_)) return EINVAL;
  uint64_t length = 0;
  for (const ibv_sge& sge : sges) length += sge.length;
  if (length > max_message_bytes_) return EINVAL;
  data = {sges, uint32_t(length), packets_of(uint32_t(length))};
  return reserve(op, uint32_t(sges.size()), data.packets);
}

template <Format F>
MANA_INLINE bool SendQueue::try_push_plain(Head& at, const ibv_send_wr& wr, SgeCopy copy) {
  const auto try_as = [&]<class Op>(Op) MANA_INLINE_LAMBDA {
    constexpr const Opcode& op = Op::kValue;
    if constexpr (op.action == Opcode::kManages || F == Format::kUd) {
      return false;
    } else {
      if (MANA_UNLIKELY(wr.num_sge != 1)) return false;
      const uint32_t flags = wr.send_flags | position_.added_flags;
      const Data data{SgeList(wr.sg_list, 1), wr.sg_list->length, 1, copy};
      if (MANA_UNLIKELY((flags & ~(kWqeSendFlags | kWaitsForMmq)) || data.length > mtu_bytes_ ||
                        !has_room(at, op, 1)))
        return false;
      const Entry<F> entry = entry_at<F>(at, false);
      write_descriptor(at, entry, op, wr, flags);
      write_data_and_advance(at, entry, op, data);
      return true;
    }
  };
  return with_opcode<F>(integer_of(wr.opcode), try_as, false);
}

// One plain request, which is what latency depends on, is posted without a call.
template <Format F>
MANA_INLINE int SendQueue::post(ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  if (MANA_UNLIKELY(!wr)) return 0;
  lock_.lock();
  if (MANA_UNLIKELY(wr->next || !try_push_plain<F>(position_.head, *wr, SgeCopy::kByHalves)))
    return post_list_and_unlock<F>(wr, bad_wr);
  return publish_and_unlock<F>();
}

// There must be something to publish.
template <Format F>
MANA_INLINE int SendQueue::publish_and_unlock() {
  if (!position_.only_sends) return publish_all_rings_and_unlock<F>();
  // Among many QPs the next request would find both its lines in memory, and its doorbell would
  // wait for them. Asked for now, they stay in an outer cache at least.
  __builtin_prefetch(position_.head.record, 1);
  __builtin_prefetch(position_.head.wqe, 1);
  if (MANA_UNLIKELY(!show_to_poller())) return alert_and_unlock();
  ring_send_doorbell<F>();
  lock_.unlock();
  return 0;
}

MANA_INLINE bool SendQueue::show_to_poller() {
  posted_.next_psn.store(position_.head.psn, std::memory_order_relaxed);
  posted_.signaled.store(position_.head.signaled, std::memory_order_relaxed);
  return gate_.publish(posted_.index, position_.index());
}

template <Format F>
MANA_INLINE void SendQueue::ring_send_doorbell() const {
  using namespace gdma;
  if constexpr (F == Format::kLegacyRc) {
    std::atomic_ref(rollback_->right_units)
        .store((position_.head.bytes - position_.newest_wqe_bytes) / kUnitBytes,
               std::memory_order_release);
  }
  doorbell_.ring(doorbell::kSendQueue, doorbell::work_queue(ring_.id(), position_.head.bytes));
}

}  // namespace mana
