// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Posting sends. A request is checked in full, then written to its ring and its shadow queue, and a
// whole list is published at once, with one doorbell per ring.
//
// The rings are sized for the QP's depth, so a free record means room in them too. Room for records
// and PSNs is found ahead and kept as one limit, so a plain request (one SGE, one packet, no
// special flag) needs a single comparison for room, and calls nothing.
#pragma once

#include <cerrno>

#include "providers/mana/datapath/base/spin_lock.h"
#include "providers/mana/datapath/poll/notifier.h"
#include "providers/mana/datapath/post/gate.h"
#include "providers/mana/datapath/post/mm_queue.h"
#include "providers/mana/datapath/post/send_wqe.h"
#include "providers/mana/datapath/post/slots.h"
#include "providers/mana/datapath/shadow/send_tracker.h"

namespace mana {

class alignas(cpu::kCacheLineBytes) SendQueue {
  // What every request moves.
  struct Cursor {
    uint32_t index = kFirstRecordIndex;
    uint32_t head_bytes = 0;
    gdma::Psn psn;
  };

  // What only READs and memory-management requests move.
  struct SideCursor {
    uint32_t ssn_offset = 1 - kFirstRecordIndex;  // from a record's index to its SSN
    uint32_t read_head_bytes = 0;
    uint32_t read_count = 0;
    uint32_t mm_count = 0;
    uint32_t published_read_count = 0;
    bool after_mm = false;
    uint32_t unpublished_without_wqe = 0;  // see push_unsure_invalidation()
  };

 public:
  struct Config {
    SendTracker::Config tracker;
    Format format;
    WorkRing ring;       // holds `depth` WQEs of `max_sges`
    WorkRing read_ring;  // may hold fewer
    MmQueue::Config mmq;
    Slots slots;
    uint32_t depth;
    uint32_t max_sges;
    uint32_t max_read_sges;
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

  // A transaction holds the lock from begin() to commit() or abort(), and posts all or nothing.
  template <Format F, bool kShared>
  MANA_INLINE void begin() {
    if constexpr (kShared) lock_.lock();
    published_head_bytes_ = cursor_.head_bytes;
    if constexpr (F == Format::kExtendedRc) published_after_mm_ = side_.after_mm;
  }
  template <Format F>
  int push_one(const ibv_send_wr& wr);
  // Reads `sge` in place of a list of one. Returns false if it needs push_one().
  template <Format F>
  bool try_push_plain(const ibv_send_wr& wr, const ibv_sge* sge);
  // Copies data for the next request, which then names it by the SGE.
  int stage_inline(std::span<const ibv_data_buf> buffers, ibv_sge& sge);
  template <Format F>
  MANA_INLINE int commit() {
    if (unpublished() != 0) [[likely]] {
      return publish_and_unlock<F>();
    }
    lock_.unlock();
    return 0;
  }
  void abort();

  SendTracker& tracker() { return tracker_; }
  bool shared() const { return lock_.shared(); }
  uint32_t max_sges() const { return max_sges_; }

  // The QP's state changes; see QueuePair.
  void open(gdma::Psn first_psn, uint32_t mtu_bytes);
  void set_qkey(uint32_t qkey) { qkey_.store(qkey, std::memory_order_relaxed); }
  void fail() { gate_.set(Gate::kFailed); }
  void alert_if_busy();
  void close();
  void rewind();

 private:
  // A request that has passed all checks.
  struct Request {
    gdma::WqeType type;
    uint32_t send_flags;  // within kWqeSendFlags
    uint32_t length;
    uint32_t packets;
    SgeList sges;
    bool after_reads = false;  // the extended format's fence, which is not among the flags
  };

  // The two ways to find a request's place and to move past it; see send_writing.h.
  class AtCursor;
  class InRun;

  template <Format F, class Place>
  bool try_write_plain(Place& place, const ibv_send_wr& wr, const ibv_sge* sge);
  template <Format F, class Place>
  void write(Place& place, const ibv_send_wr& wr, const Request& request);
  template <Format F>
  void write_read_destination(gdma::Psn first_psn, uint32_t ssn, SendWqe& wqe);

  // These return 0, so that a post can end by jumping to them.
  template <Format F, bool kOnlyPlain = false>
  MANA_INLINE int publish_and_unlock() {
    constexpr bool kMayHaveMm = F == Format::kExtendedRc && !kOnlyPlain;
    if (unpublished_reads() != 0 ||
        (kMayHaveMm && (unpublished_mm() | side_.unpublished_without_wqe) != 0)) {
      return publish_all_rings_and_unlock<F>();
    }
    if (!show_to_poller()) [[unlikely]] {
      return alert_and_unlock();
    }
    ring_send_doorbell<F>();
    lock_.unlock();
    return 0;
  }
  template <Format F>
  int publish_all_rings_and_unlock();
  int alert_and_unlock();

  MANA_INLINE bool show_to_poller() {
    posted_.next_psn.store(cursor_.psn, std::memory_order_relaxed);
    return gate_.publish(posted_.index, cursor_.index);
  }

  template <Format F>
  MANA_INLINE void ring_send_doorbell() const {
    if constexpr (F == Format::kLegacyRc) {
      std::atomic_ref(rollback_->right_units)
          .store(newest_bytes_ / gdma::kUnitBytes, std::memory_order_release);
    }
    doorbell_.ring(gdma::doorbell::kSendQueue,
                   gdma::doorbell::work_queue(ring_.id(), cursor_.head_bytes));
  }

  uint32_t unpublished_reads() const { return side_.read_count - side_.published_read_count; }
  uint32_t unpublished_mm() const {
    return side_.mm_count - posted_.mm_count.load(std::memory_order_relaxed);
  }
  uint32_t unpublished() const {
    return cursor_.index - posted_.index.load(std::memory_order_relaxed);
  }

  template <Format F>
  int post_list(ibv_send_wr* wr, ibv_send_wr** bad_wr);
  template <Format F>
  ibv_send_wr* push_plain_run(ibv_send_wr* wr);
  template <Format F>
  MANA_INLINE int push(const ibv_send_wr& wr);
  template <Format F>
  int push_any(const ibv_send_wr& wr);
  template <Format F, gdma::WqeType kType>
  int push_as(const ibv_send_wr& wr);
  int push_registration(const ibv_send_wr& wr);
  int push_invalidation(const ibv_send_wr& wr);
  int push_unsure_invalidation(const ibv_send_wr& wr, FmrState* fmr, uint32_t generation);
  int push_legacy_invalidation(const ibv_send_wr& wr);
  uint32_t record_mm(const ibv_send_wr& wr, gdma::WqeType type, uint32_t added_flags);
  template <gdma::WqeType kType>
  void write_mm(const ibv_send_wr& wr, uint32_t added_flags, FmrState* fmr, uint32_t generation);
  uint32_t write_datagram(const SendWqe& wqe, const ibv_send_wr& wr) const;
  void ring_counted_reads(uint32_t first_index, uint32_t count) const;

  MANA_INLINE uint32_t packets_of(uint32_t length) const {
    return length <= mtu_bytes_ ? 1 : ((length - 1) >> mtu_shift_) + 1;
  }
  MANA_INLINE int reserve(uint32_t packets) {
    return packets <= 1 && cursor_.index != index_limit_ ? 0 : find_room(packets);
  }
  int find_room(uint32_t packets);
  bool reserve_read(uint32_t wqe_bytes);
  void set_mtu(uint32_t mtu_bytes);

  // All that a plain WRITE or SEND touches fills two cache lines, which the poller only reads.
  SpinLock lock_;
  Gate gate_;
  Format format_;
  Cursor cursor_;
  uint32_t index_limit_ = kFirstRecordIndex;  // up to here, requests of one packet fit
  uint32_t newest_bytes_ = 0;
  SendsPosted posted_;
  SideCursor side_;
  uint32_t forced_flags_;
  uint32_t mtu_bytes_ = 0;
  uint32_t fixed_bytes_;
  uint64_t base_header_ = 0;
  WorkRing ring_;
  Records<SendRecord> records_;
  DoorbellPage doorbell_;
  gdma::RollbackArea* rollback_;

  uint32_t published_head_bytes_ = 0;  // these two are for abort()
  bool published_after_mm_ = false;
  uint32_t read_limit_bytes_ = 0;  // up to here, the requester RQ is free
  WorkRing read_ring_;
  uint32_t depth_;
  uint32_t max_sges_;
  uint32_t max_read_sges_;
  uint32_t max_message_bytes_;
  bool takes_invalidations_;
  uint32_t mtu_shift_ = 0;
  std::atomic<uint32_t> qkey_{0};
  Slots slots_;
  MmQueue mmq_;
  Notifier& notifier_;
  SendTracker tracker_;
};

}  // namespace mana
