// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Posting receives.
#pragma once

#include <cerrno>

#include "providers/mana/datapath/base/spin_lock.h"
#include "providers/mana/datapath/base/work_ring.h"
#include "providers/mana/datapath/poll/notifier.h"
#include "providers/mana/datapath/post/gate.h"
#include "providers/mana/datapath/shadow/recv_tracker.h"

namespace mana {

class alignas(cpu::kCacheLineBytes) RecvQueue {
 public:
  struct Config {
    RecvTracker::Config tracker;
    WorkRing ring;  // holds `depth` WQEs of `max_sges`
    uint32_t depth;
    uint32_t max_sges;
    DoorbellPage doorbell;
    Notifier& notifier;
    bool shared;
  };

  explicit RecvQueue(const Config& config);

  // As ibv_post_recv.
  MANA_INLINE int post(ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
    if (MANA_UNLIKELY(!wr)) return 0;
    lock_.lock();
    wr = push_plain_run(wr);
    if (MANA_UNLIKELY(wr)) return post_any_and_unlock(wr, bad_wr);
    publish();
    lock_.unlock();
    return 0;
  }

  // Posts the provider's own buffers, each with its address as its wr_id, until `count` are
  // outstanding. Returns false if one doorbell could not count them all. The caller keeps other
  // threads out.
  template <class NextBuffer>
  MANA_INLINE bool fill_up_to(uint32_t count, NextBuffer next_buffer) {
    const uint32_t missing = tracker_.retired_index() + count - index_;
    if (missing == 0) return true;
    const WorkRing ring = ring_;  // no store can change a copy, so it stays in registers
    const Records<RecvRecord> records = records_;
    uint32_t index = index_;
    uint32_t head_bytes = head_bytes_;
    index_ += std::min(missing, gdma::doorbell::kMaxWqeCount);
    for (const uint32_t end = index_; index != end; ++index) {
      const ibv_sge sge = next_buffer();
      push(ring, records[index], head_bytes, sge.addr, SgeList(&sge, 1));
    }
    head_bytes_ = head_bytes;
    publish();
    return missing <= gdma::doorbell::kMaxWqeCount;
  }

  RecvTracker& tracker() { return tracker_; }

  // The QP's state changes; see QueuePair.
  void open();
  void fail() { gate_.set(Gate::kFailed); }
  void close();

 private:
  static MANA_INLINE void push(const WorkRing& ring, RecvRecord& record, uint32_t& head_bytes,
                               uint64_t wr_id, SgeList sges) {
    record.wr_id = wr_id;
    record.start_bytes = head_bytes;
    head_bytes += ring.store_scatter_wqe(head_bytes, 0, 0, sges, SgeCopy::kByHalves);
  }

  // Takes receives of one SGE for as long as room for them is known, and returns the first other.
  MANA_INLINE ibv_recv_wr* push_plain_run(ibv_recv_wr* wr) {
    uint32_t index = index_;
    uint32_t head_bytes = head_bytes_;
    while (wr && index != index_limit_ && wr->num_sge == 1) {
      push(ring_, records_[index++], head_bytes, wr->wr_id, SgeList(wr->sg_list, 1));
      wr = wr->next;
    }
    index_ = index;
    head_bytes_ = head_bytes;
    return wr;
  }

  MANA_INLINE void publish() {
    const uint32_t count = unpublished();
    if (MANA_LIKELY(gate_.publish(posted_.index, index_))) {
      doorbell_.ring(gdma::doorbell::kRecvQueue,
                     gdma::doorbell::work_queue(ring_.id(), head_bytes_, count & count_mask_));
    } else {
      notifier_.alert(tracker_);
    }
  }

  int post_any_and_unlock(ibv_recv_wr* wr, ibv_recv_wr** bad_wr);
  int push_any(const ibv_recv_wr& wr);
  uint32_t unpublished() const { return index_ - posted_.index.load(std::memory_order_relaxed); }

  SpinLock lock_;
  Gate gate_;
  uint8_t count_mask_;
  uint32_t index_ = kFirstRecordIndex;
  // Up to here the records are free, and one doorbell can count them.
  uint32_t index_limit_ = kFirstRecordIndex;
  uint32_t head_bytes_ = 0;
  Posted posted_;
  uint16_t max_sges_;
  WorkRing ring_;
  Records<RecvRecord> records_;
  DoorbellPage doorbell_;

  uint32_t depth_;
  Notifier& notifier_;
  RecvTracker tracker_;
};

}  // namespace mana
