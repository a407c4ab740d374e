// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The ibv_wr_* interface. A builder writes its request in full, as an empty message, and a setter
// then puts the data into it. The first error spoils the whole batch, which is then taken back.
#pragma once

#include "providers/mana/datapath/post/send_writing.h"

namespace mana {

// The send queue's lock is held from start() to complete() or abort(), and guards the batch.
class SendBatch {
 public:
  template <bool kShared>
  MANA_INLINE void start(SendQueue& queue) {
    if constexpr (kShared) queue.lock_.lock();
    start_ = queue.position_;
    open_.sge = nullptr;
  }

  template <Format F>
  MANA_INLINE int complete(SendQueue& queue) {
    if constexpr (F == Format::kUd) require_destination();
    if (MANA_UNLIKELY(error_ || queue.unpublished() == 0)) return abort(queue);
    return queue.publish_and_unlock<F>();
  }

  // Returns the batch's first error, or 0.
  [[gnu::noinline]] int abort(SendQueue& queue) {
    const int error = std::exchange(error_, 0);
    lacks_destination_ = false;
    queue.mmq_.withdraw(queue.position_.mm, start_.mm);
    queue.position_ = start_;
    queue.lock_.unlock();
    return error;
  }

  void spoil(int error) { error_ = error_ ? error_ : error; }

  // `wr` has the id, the flags and the operands. Returns false if it needs find_room_and_build().
  template <Format F>
  MANA_INLINE bool try_build(SendQueue& queue, const Opcode& op, const ibv_send_wr& wr) {
    if (MANA_UNLIKELY(!queue.has_room(queue.position_.head, op, 1))) return false;
    build<F>(queue, op, wr, false);
    return true;
  }

  template <Format F>
  MANA_INLINE void find_room_and_build(SendQueue& queue, const Opcode& op, const ibv_send_wr& wr) {
    open_.sge = nullptr;
    if (const int error = queue.find_room(op, 1, 1)) return spoil(error);
    build<F>(queue, op, wr, true);
  }

  // For a request that takes no setter.
  template <Format F>
  void build_whole(SendQueue& queue, const ibv_send_wr& wr) {
    open_.sge = nullptr;
    if (!error_) spoil(queue.push<F>(wr));
  }

  // One SGE of one packet changes neither the WQE's size nor its PSNs. Returns false if it needs
  // set_sges().
  template <Format F>
  MANA_INLINE bool try_set_plain(const SendQueue& queue, uint32_t key, uint64_t address,
                                 uint32_t length) {
    const OpenRequest open = open_;
    if (MANA_UNLIKELY(F == Format::kUd || !open.sge || length > queue.mtu_bytes_)) return false;
    open_.sge = nullptr;
    store(open.sge + offsetof(gdma::Sge, address), address);
    store(open.sge + offsetof(gdma::Sge, key), key);
    store(open.sge + offsetof(gdma::Sge, length), length);
    store(open.length, length);
    open.record->length = length;
    return true;
  }

  template <Format F>
  [[gnu::noinline]] void set_sges(SendQueue& queue, SgeList sges) {
    if (!open_.sge) return spoil(EINVAL);
    const auto set_as = [&]<class Op>(Op) MANA_INLINE_LAMBDA {
      if constexpr (Op::kValue.action != Opcode::kManages) rewrite_data<F>(queue, Op::kValue, sges);
      return true;
    };
    with_opcode<F>(open_.record->opcode().verb, set_as, false);
  }

  // Copies the data to the open request's slot, and returns the SGE for a setter.
  MANA_INLINE ibv_sge copy_inline(SendQueue& queue, std::span<const ibv_data_buf> buffers) {
    uint32_t length;
    if (open_.sge && queue.fits_inline(open_.record->opcode(), buffers, length)) {
      return queue.copy_inline(queue.position_.index() - 1, buffers);
    }
    spoil(EINVAL);
    return {};
  }

  void set_destination(SendQueue& queue, const ibv_send_wr& wr) {
    if (!open_.sge || !wr.wr.ud.ah) return spoil(EINVAL);
    const Head at = head_of_open_request(queue);
    queue.write_destination(queue.entry_at<Format::kUd>(at, true).wqe, queue.position_.index() - 1,
                            wr);
    lacks_destination_ = false;
  }

 private:
  using Head = SendPosition::Head;

  // Where the newest request's data goes. `sge` is null if it takes no setter any more.
  struct OpenRequest {
    std::byte* sge;
    std::byte* length;  // in the WQE, or the record's own if the WQE has none
    SendRecord* record;
  };

  template <Format F>
  MANA_INLINE void build(SendQueue& queue, const Opcode& op, const ibv_send_wr& wr, bool may_wrap) {
    if constexpr (F == Format::kUd) {
      require_destination();
      lacks_destination_ = true;
    }
    Head& at = queue.position_.head;
    const auto entry = queue.entry_at<F>(at, may_wrap);
    open_.record = at.record;
    open_.length = op.has_remote_address() ? at.wqe + gdma::send_oob::kLength
                                           : reinterpret_cast<std::byte*>(&at.record->length);
    queue.write_descriptor(at, entry, op, wr, queue.flags_of(wr));
    open_.sge = queue.write_data_and_advance(at, entry, op, {});
  }

  // The open request is the newest, and has taken one PSN.
  MANA_INLINE Head head_of_open_request(const SendQueue& queue) const {
    const Head& at = queue.position_.head;
    const uint32_t bytes = queue.position_.newest_wqe_bytes;
    return {at.record - 1, at.wqe - bytes, at.ssn - 1, at.bytes - bytes, at.psn - 1, at.signaled};
  }

  // Steps back to the open request, and checks and writes its data like a new one's. A datagram
  // stays open, since its destination may be set after its data.
  template <Format F>
  MANA_INLINE void rewrite_data(SendQueue& queue, const Opcode& op, SgeList sges) {
    SendPosition& position = queue.position_;
    position.head = head_of_open_request(queue);
    if (op.action == Opcode::kReads) {
      position.reads.head_bytes = open_.record->read_start_bytes;
      --position.reads.count;
    }
    SendQueue::Data data;
    const int error = queue.admit(op, sges, data);
    if (F != Format::kUd || error) open_.sge = nullptr;
    if (error) {
      position.ssn_limit = position.head.ssn;  // the next builder must not count on this room
      return spoil(error);
    }
    queue.write_data_and_advance(position.head, queue.entry_at<F>(position.head, true), op, data);
  }

  void require_destination() {
    if (lacks_destination_) spoil(EINVAL);
  }

  OpenRequest open_{};
  int error_ = 0;
  bool lacks_destination_ = false;
  SendPosition start_;
};

}  // namespace mana
