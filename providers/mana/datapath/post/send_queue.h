// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Posting sends. A request is checked in full, then written to its rings and its shadow queue, and
// a whole list is published at once, with one doorbell per ring.
//
// The send ring is sized for the QP's depth, so a free record means room in it too. Room is found
// ahead and kept as one limit, before which nothing is full and nothing wraps. A plain request (one
// SGE, one packet, not inline) therefore needs a single comparison for room, and calls nothing.
#pragma once

#include <cerrno>

#include "providers/mana/datapath/base/spin_lock.h"
#include "providers/mana/datapath/poll/notifier.h"
#include "providers/mana/datapath/post/gate.h"
#include "providers/mana/datapath/post/mm_queue.h"
#include "providers/mana/datapath/post/read_queue.h"
#include "providers/mana/datapath/post/slots.h"
#include "providers/mana/datapath/shadow/send_tracker.h"

namespace mana {

// All that posting moves. Going back to an earlier value takes back every request since.
struct SendPosition {
  // What every request in the send ring moves.
  struct Head {
    SendRecord* record = nullptr;  // these two are valid while the SSN is short of its limit
    std::byte* wqe = nullptr;
    uint32_t ssn = 1;  // find_room() wraps it
    uint32_t bytes = 0;
    gdma::Psn psn;
    SignaledCount signaled;
  };

  uint32_t index() const { return head.ssn + index_offset; }

  Head head;
  uint32_t ssn_limit = 1;  // plain requests fit up to here
  uint32_t index_offset = kFirstRecordIndex - 1;
  uint32_t newest_wqe_bytes = 0;
  uint32_t added_flags = 0;  // the next send gets these besides its own
  bool only_sends = true;    // no other ring has anything to publish
  ReadQueue::Position reads;
  MmQueue::Position mm;
};

class alignas(cpu::kCacheLineBytes) SendQueue {
 public:
  struct Config {
    SendTracker::Config tracker;
    Format format;
    WorkRing ring;  // holds `depth` WQEs of `max_sges`
    ReadQueue::Config reads;
    MmQueue::Config mmq;
    Slots slots;
    uint32_t depth;
    uint32_t max_sges;
    uint32_t max_message_bytes;
    bool signal_all;
    bool takes_invalidations;
    Notifier& notifier;
    bool shared;
  };

  explicit SendQueue(const Config& config);

  // As ibv_post_send; include send_writing.h to call it. F must be the queue's format throughout.
  template <Format F>
  int post(ibv_send_wr* wr, ibv_send_wr** bad_wr);

  SendTracker& tracker() { return tracker_; }
  bool shared() const { return lock_.shared(); }

  // The QP's state changes; see QueuePair.
  void open(gdma::Psn first_psn, uint32_t mtu_bytes);
  void set_qkey(uint32_t qkey) { qkey_.store(qkey, std::memory_order_relaxed); }
  void fail() { gate_.set(Gate::kFailed); }
  void close();
  void rewind();

 private:
  friend class SendBatch;

  using Head = SendPosition::Head;

  // A request's SGEs, once they have passed all checks.
  struct Data {
    SgeList sges;
    uint32_t length = 0;
    uint32_t packets = 1;
    SgeCopy copy = SgeCopy::kByHalves;
  };

  // Where a request is written.
  template <Format F>
  struct Entry {
    SendRecord& record;
    SendWqe<F> wqe;
  };

  // Every way of posting is made of these; see send_writing.h. They need room for the request.
  // `at` is the position's head, or a copy that will replace it.
  template <Format F>
  MANA_INLINE Entry<F> entry_at(const Head& at, bool may_wrap) const {
    return {*at.record, {ring_, at.bytes, at.wqe, may_wrap}};
  }
  template <Format F>
  void write_descriptor(Head& at, const Entry<F>& entry, const Opcode& op, const ibv_send_wr& wr,
                        uint32_t flags);
  template <Format F>
  std::byte* write_data_and_advance(Head& at, const Entry<F>& entry, const Opcode& op,
                                    const Data& data);
  void write_destination(const SendWqe<Format::kUd>& wqe, uint32_t index,
                         const ibv_send_wr& wr) const;

  // These check a request and write it. They give 0 or an errno, and an error changes nothing.
  template <Format F>
  int push(const ibv_send_wr& wr);
  template <Format F, class Op, bool kInline>
  int push_transfer(const ibv_send_wr& wr);
  template <class Op>
  int push_mm(const ibv_send_wr& wr);
  int push_legacy_invalidation(const ibv_send_wr& wr);
  int admit(const Opcode& op, SgeList sges, Data& data);

  template <class Buffer>
  MANA_INLINE bool fits_inline(const Opcode& op, std::span<const Buffer> buffers,
                               uint32_t& length) const {
    return op.action != Opcode::kReads && slots_.fits(buffers, length) &&
           length <= max_message_bytes_;
  }
  template <class Buffer>
  MANA_INLINE ibv_sge copy_inline(uint32_t index, std::span<const Buffer> buffers) const {
    return slots_.copy_data(records_.slot_of(index), buffers);
  }

  // The shortcut for a plain request. Returns false, and does nothing, for one that needs push().
  template <Format F>
  bool try_push_plain(Head& at, const ibv_send_wr& wr, SgeCopy copy);
  template <Format F>
  int post_list_and_unlock(ibv_send_wr* wr, ibv_send_wr** bad_wr);

  // These return 0, so that a post can end by jumping to them.
  template <Format F>
  int publish_and_unlock();
  template <Format F>
  int publish_all_rings_and_unlock();
  int alert_and_unlock();
  bool show_to_poller();
  template <Format F>
  void ring_send_doorbell() const;

  MANA_INLINE uint32_t flags_of(const ibv_send_wr& wr) const {
    return (wr.send_flags & kWqeSendFlags) | position_.added_flags;
  }
  MANA_INLINE uint32_t packets_of(uint32_t length) const {
    return length <= mtu_bytes_ ? 1 : ((length - 1) >> mtu_shift_) + 1;
  }
  uint32_t unpublished() const {
    return position_.index() - posted_.index.load(std::memory_order_relaxed);
  }
  MANA_INLINE bool has_room(const Head& at, const Opcode& op, uint32_t sges) const {
    return at.ssn != position_.ssn_limit &&
           (op.action != Opcode::kReads || position_.reads.has_room(sges));
  }
  // After success the next WQE may wrap, so the caller must write it or else forget the room.
  MANA_INLINE int reserve(const Opcode& op, uint32_t sges, uint32_t packets) {
    return packets <= 1 && has_room(position_.head, op, sges) ? 0 : find_room(op, sges, packets);
  }
  int find_room(const Opcode& op, uint32_t sges, uint32_t packets);
  void set_mtu(uint32_t mtu_bytes);

  SpinLock lock_;
  Gate gate_;
  SendsPosted posted_;
  uint32_t mtu_bytes_ = 0;
  DoorbellPage doorbell_;
  gdma::RollbackArea* rollback_;
  SendRing ring_;
  SendPosition position_;

  Records<SendRecord> records_;
  ReadQueue reads_;
  uint32_t depth_;
  uint32_t max_sges_;
  uint32_t max_message_bytes_;
  uint32_t mtu_shift_ = 0;
  std::atomic<uint32_t> qkey_{0};
  Format format_;
  bool takes_invalidations_;
  Slots slots_;
  MmQueue mmq_;
  Notifier& notifier_;
  SendTracker tracker_;
};

}  // namespace mana
