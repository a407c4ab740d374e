// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The ibv_wr_* interface: builders and setters draft an ordinary request, which goes through the
// same checks and encoders as ibv_post_send's. The first error spoils the whole batch.
#pragma once

#include <array>

#include "providers/mana/datapath/post/send_writing.h"

namespace mana {

// The send queue's lock, held from its begin() to complete() or abort(), guards it.
class SendBatch {
 public:
  // Begins a request, whose operands the caller then fills in. The batch must be clear().
  template <Format F>
  MANA_INLINE ibv_send_wr& build(const ibv_qp_ex& qp, ibv_wr_opcode opcode) {
    draft_.wr_id = qp.wr_id;
    store(reinterpret_cast<std::byte*>(&draft_) + offsetof(ibv_send_wr, num_sge),
          gdma::word_pair(F != Format::kUd, opcode));
    draft_.send_flags = qp.wr_flags;
    if constexpr (F == Format::kUd) draft_.wr.ud.ah = nullptr;
    return draft_;
  }

  // Whether a builder can start at once; if not, it needs make_way().
  MANA_INLINE bool clear() const { return draft_.opcode == kNoDraft; }

  // Ends the draft of a request that takes no setter; one that was given none is an empty message.
  // Returns false if the batch is spoiled.
  template <Format F>
  [[gnu::noinline]] bool make_way(SendQueue& queue) {
    if (drafting()) {
      if constexpr (F != Format::kUd) draft_.num_sge = 0;
      push_draft<F>(queue);
    }
    return clear();
  }

  template <Format F>
  MANA_INLINE void set_sge(SendQueue& queue, const ibv_sge& sge) {
    if (queue.try_push_plain<F>(draft_, &sge)) [[likely]] {
      draft_.opcode = kNoDraft;
      return;
    }
    kept_sges_[0] = sge;
    set_sges<F>(queue, kept_sges_.data(), 1);
  }

  // A datagram's address may be set after its data, so its list has to be kept.
  template <Format F>
  [[gnu::noinline]] void set_sges(SendQueue& queue, const ibv_sge* sges, size_t count) {
    if (!drafting() || count > queue.max_sges()) return spoil(EINVAL);
    draft_.num_sge = int(count);
    if constexpr (F == Format::kUd) {
      draft_.sg_list = kept_sges_.data();
      if (count != 0) std::memmove(kept_sges_.data(), sges, count * sizeof *sges);
    } else {
      draft_.sg_list = const_cast<ibv_sge*>(sges);
      push_draft<F>(queue);
    }
  }

  template <Format F>
  void set_inline(SendQueue& queue, std::span<const ibv_data_buf> buffers) {
    if (!drafting() || draft_.opcode == IBV_WR_RDMA_READ) return spoil(EINVAL);
    ibv_sge copy{};
    spoil(queue.stage_inline(buffers, copy));
    set_sges<F>(queue, &copy, copy.length != 0);
  }

  void set_address(ibv_ah* ah, uint32_t qp_num, uint32_t qkey) {
    if (!drafting()) return spoil(EINVAL);
    draft_.wr.ud = {ah, qp_num, qkey};
  }

  void spoil(int error) {
    if (!error || draft_.opcode == kSpoiled) return;
    error_ = error;
    draft_.opcode = kSpoiled;
  }

  template <Format F>
  MANA_INLINE int complete(SendQueue& queue) {
    if (!clear()) [[unlikely]] {
      return complete_carefully<F>(queue);
    }
    return queue.commit<F>();
  }

  void abort(SendQueue& queue) {
    draft_.opcode = kNoDraft;
    queue.abort();
  }

 private:
  // No builder makes these opcodes, so they also fail the test for a plain request.
  static constexpr ibv_wr_opcode kNoDraft = IBV_WR_TSO;
  static constexpr ibv_wr_opcode kSpoiled = IBV_WR_BIND_MW;

  bool drafting() const { return !clear() && draft_.opcode != kSpoiled; }

  template <Format F>
  MANA_INLINE void push_draft(SendQueue& queue) {
    draft_.send_flags &= ~IBV_SEND_INLINE;  // the setter has decided
    const int error = queue.push_one<F>(draft_);
    draft_.opcode = kNoDraft;
    spoil(error);
  }

  template <Format F>
  [[gnu::noinline]] int complete_carefully(SendQueue& queue) {
    if (make_way<F>(queue)) return queue.commit<F>();
    const int error = error_;
    abort(queue);
    return error;
  }

  int error_ = 0;
  ibv_send_wr draft_{.opcode = kNoDraft};
  std::array<ibv_sge, gdma::kMaxRecvSges> kept_sges_{};
};

}  // namespace mana
