// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The ibv_wr_* interface: builders and setters draft an ordinary request, which goes through the
// same checks and encoders as ibv_post_send's. The first error spoils the whole batch.
#pragma once

#include <array>

#include "providers/mana/datapath/post/send_queue.h"

namespace mana {

// The send queue's lock, held from start() to complete() or abort(), guards it.
class SendBatch {
 public:
  MANA_INLINE void start(SendQueue& queue) {
    queue.begin(checkpoint_);
    error_ = 0;
    drafting_ = false;
  }

  // Begins a request, whose operands the caller then fills in.
  template <Format F>
  MANA_INLINE ibv_send_wr& build(SendQueue& queue, const ibv_qp_ex& qp, ibv_wr_opcode opcode) {
    if (drafting_) [[unlikely]] {
      finish_draft<F>(queue);
    }
    drafting_ = true;
    draft_.wr_id = qp.wr_id;
    draft_.opcode = opcode;
    draft_.send_flags = qp.wr_flags & ~IBV_SEND_INLINE;  // the setter decides
    draft_.num_sge = 0;
    if constexpr (F == Format::kUd) draft_.wr.ud.ah = nullptr;
    return draft_;
  }

  // A datagram's address may be set after its data, so its list has to be kept.
  template <Format F>
  MANA_INLINE void set_sges(SendQueue& queue, const ibv_sge* sges, size_t count) {
    if (!drafting_ || count > queue.max_sges()) [[unlikely]] {
      return spoil(EINVAL);
    }
    draft_.num_sge = int(count);
    if constexpr (F == Format::kUd) {
      draft_.sg_list = kept_sges_.data();
      std::copy_n(sges, count, kept_sges_.data());
    } else {
      draft_.sg_list = const_cast<ibv_sge*>(sges);
      push_draft<F>(queue);
    }
  }

  template <Format F>
  void set_inline(SendQueue& queue, std::span<const ibv_data_buf> buffers) {
    if (!drafting_ || draft_.opcode == IBV_WR_RDMA_READ) return spoil(EINVAL);
    ibv_sge copy{};
    spoil(queue.stage_inline(buffers, copy));
    set_sges<F>(queue, &copy, copy.length != 0);
  }

  void set_address(ibv_ah* ah, uint32_t qp_num, uint32_t qkey) {
    if (!drafting_) return spoil(EINVAL);
    draft_.wr.ud = {ah, qp_num, qkey};
  }

  // For a request that takes no setter; one that was given none is an empty message.
  template <Format F>
  [[gnu::noinline]] void finish_draft(SendQueue& queue) {
    push_draft<F>(queue);
  }

  void spoil(int error) {
    if (!error_) error_ = error;
  }

  template <Format F>
  MANA_INLINE int complete(SendQueue& queue) {
    if (drafting_) [[unlikely]] {
      finish_draft<F>(queue);
    }
    if (const int error = error_) [[unlikely]] {
      abort(queue);
      return error;
    }
    queue.commit<F>();
    return 0;
  }

  void abort(SendQueue& queue) const { queue.abort(checkpoint_); }

 private:
  template <Format F>
  MANA_INLINE void push_draft(SendQueue& queue) {
    drafting_ = false;
    if (error_) [[unlikely]] {
      return;
    }
    if (const int error = queue.push<F>(draft_)) error_ = error;
  }

  int error_ = 0;
  bool drafting_ = false;
  SendQueue::Checkpoint checkpoint_;
  ibv_send_wr draft_{};
  std::array<ibv_sge, gdma::kMaxRecvSges> kept_sges_{};
};

}  // namespace mana
