// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Derives send completions from progress. The adapter writes one CQE per PSN arm, saying that all
// packets up to some PSN have finished; a request is complete once that covers its last packet.
//
// Whatever kind of CQE brought the news, it passes through the same steps: acknowledge() notes the
// PSN, find_finished() turns it into records, arm() asks for the next report, and report()
// hands out the completions. In the order of the records:
//
//   retired | finished | outstanding | free
//         tail()   finished_    posted index
#pragma once

#include "providers/mana/datapath/base/doorbell_page.h"
#include "providers/mana/datapath/shadow/mm_tracker.h"
#include "providers/mana/datapath/shadow/tracker.h"

namespace mana {

class alignas(cpu::kCacheLineBytes) SendTracker : public Tracker {
 public:
  static constexpr Side kSide = kSend;

  struct Config {
    uint32_t qp_num;
    Queues queues;  // an RC QP is one that has a requester RQ
    FailureHandler on_failure;
    DoorbellPage doorbell;
    std::span<SendRecord> records;
    std::span<MmRecord> mm_records;
    gdma::RollbackArea* rollback;
    bool datagram;
  };

  SendTracker(const Config& config, const SendsPosted& posted);

  // These need no lock. A closed tracker belongs to the thread that modifies the QP.
  void start(gdma::Psn first_psn);
  bool has_work() const { return posted_index() != retired_index(); }
  void mark_stopped() { Tracker::mark_stopped(posted_index()); }
  // Has the adapter report now whatever has finished since the last report that was polled, which
  // can add one CQE to the ring.
  void ask_for_report() const;

  // Drops all records. No CQE for the QP may remain in the rings.
  void reset();
  // Ends a hold_doorbells(), and rings what had to wait.
  void release_doorbells();

  // The poster or a state change has asked for a look.
  void follow_alert();

  // Any CQE of this side. Returns false if it was dropped.
  bool apply(const gdma::Cqe& cqe, QueueName name);
  // Reports what has finished or is flushed. Returns false if `out` was too small.
  bool serve(Completions& out);
  uint32_t count_completions() const;

  // The same steps without a search, for the commonest report: it covers all that has been posted,
  // only the newest request is signaled, and the MMQ has never been used. Returns false, and does
  // nothing, for any other.
  MANA_INLINE bool try_take_sole_completion(const gdma::Cqe& cqe, QueueName name, ibv_wc& wc) {
    const SendsPosted& posted = *posted_;
    const uint32_t head = posted.index.load(std::memory_order_acquire);
    if (!posted.signaled.load(std::memory_order_relaxed).is_one_more_than(reported_) ||
        head == tail() || !gdma::cqe_progress::is_ack(cqe.detail)) {
      return false;
    }
    const gdma::Psn psn(cqe.serial);
    const SendRecord& newest = records_[head - 1];
    if (!newest.is_signaled_and_ends_at(psn)) return false;
    acked_.store(psn, std::memory_order_relaxed);
    finished_ = next_signaled_ = head;
    complete(newest, wc);
    retire_through(newest, head);
    arm(name, psn + 1);
    return true;
  }

  // What report() does with room for one, if that leaves more to report. Otherwise it returns false
  // and does nothing.
  MANA_INLINE bool try_report_one_of_several(ibv_wc& wc) {
    const uint32_t index = tail();
    if (finished_ - index < 2 || !records_[index].signaled()) return false;
    const SendRecord& record = records_[index];
    complete(record, wc);
    retire_through(record, index + 1);
    return true;
  }

  // Retires the finished records, and reports the signaled ones. Returns false if `out` was too
  // small; the rest then waits for the next call.
  MANA_INLINE bool report(Completions& out) {
    const uint32_t end = finished_;
    uint32_t index = tail();
    const SendRecord* last = nullptr;
    while (index != end) {
      const SendRecord* record = &records_[index];
      if (!record->signaled()) [[unlikely]] {
        last = skip_unsignaled(record, index, end);
        continue;
      }
      if (out.full()) break;
      complete(*record, out.take());
      last = record;
      ++index;
    }
    if (last) retire_through(*last, index);
    return index == end;
  }

 private:
  struct Posted {
    uint32_t index;
    gdma::Psn next_psn;
    uint32_t mm_count;
  };

  // The poster stores the index last, so the other two are at least as new.
  MANA_INLINE Posted load_posted() const {
    const SendsPosted& posted = *posted_;
    return {posted.index.load(std::memory_order_acquire),
            posted.next_psn.load(std::memory_order_relaxed),
            posted.mm_count.load(std::memory_order_acquire)};
  }
  uint32_t posted_index() const { return posted_->index.load(std::memory_order_acquire); }
  MANA_INLINE gdma::Psn acked() const { return acked_.load(std::memory_order_relaxed); }
  bool reliable() const { return queues().rq != QueueName::none(); }

  // Ignores a PSN that is old or was never posted. Returns the newest that has been acknowledged.
  MANA_INLINE gdma::Psn acknowledge(gdma::Psn psn, const Posted& posted) {
    const gdma::Psn before = acked();
    if (psn + 1 != posted.next_psn && !psn.within(before, posted.next_psn)) [[unlikely]] {
      return before;
    }
    acked_.store(psn, std::memory_order_relaxed);
    return psn;
  }
  MANA_INLINE gdma::Psn acknowledge_progress(const gdma::Cqe& cqe, const Posted& posted) {
    if (!gdma::cqe_progress::is_ack(cqe.detail)) [[unlikely]] {
      return acked();
    }
    return acknowledge(gdma::Psn(cqe.serial), posted);
  }

  // Moves finished_ past the acknowledged records before `end`, and returns it.
  MANA_INLINE uint32_t find_finished(gdma::Psn acked, const Posted& posted, uint32_t end) {
    if (acked + 1 == posted.next_psn) return finished_ = end;
    uint32_t index = finished_;
    while (index != end && records_[index].acknowledged_by(acked)) ++index;
    return finished_ = index;
  }

  // Posting never arms, so unless a signaled request is waiting for the wire, the very next packet
  // is armed. A signaled request that waits only for the MMQ is reported by that queue's CQE.
  MANA_INLINE gdma::Psn psn_to_arm(gdma::Psn acked, uint32_t finished, uint32_t head) {
    uint32_t index = finished;
    if (finished != head && next_signaled_ - finished <= head - finished) index = next_signaled_;
    next_signaled_ = index = find_signaled(index, head);
    const bool on_the_wire = index != head && !records_[index].acknowledged_by(acked);
    return on_the_wire ? records_[index].last_psn() : acked + 1;
  }
  MANA_INLINE void arm(QueueName read_ring, gdma::Psn psn) const {
    doorbell_.ring(gdma::doorbell::kPsnArm, gdma::doorbell::psn_arm(read_ring.bits, psn));
  }

  // Moves `index` past this unsignaled record and those that follow it, but stops where the records
  // wrap. Returns the last one that it passed.
  MANA_INLINE const SendRecord* skip_unsignaled(const SendRecord* first, uint32_t& index,
                                                uint32_t end) const {
    const SendRecord* const stop = first + std::min(end - index, records_.adjacent_from(index));
    const SendRecord* record = first;
    while (++record != stop && !record->signaled()) continue;
    index += record - first;
    return record - 1;
  }
  MANA_INLINE uint32_t find_signaled(uint32_t index, uint32_t end) const {
    while (index != end && !records_[index].signaled())
      skip_unsignaled(&records_[index], index, end);
    return index;
  }

  MANA_INLINE void complete(const SendRecord& record, ibv_wc& wc) {
    reported_.count();
    start_success(wc);
    wc.opcode = record.completion();
    wc.wr_id = record.wr_id;
    wc.byte_len = record.length;
    wc.qp_num = qp_num();
  }

  // The adapter needs the WQEs up to this one no more, and the poster may reuse their records.
  MANA_INLINE void retire_through(const SendRecord& last, uint32_t next_index) {
    std::atomic_ref(*left_units_)
        .store(last.end_bytes / gdma::kUnitBytes, std::memory_order_relaxed);
    retire_up_to(next_index);
  }

  void catch_up();
  void apply_sent(uint32_t wqe_start_units);
  void apply_error(const gdma::Cqe& cqe, QueueName name);
  void acknowledge_packets_before(const MmRecord& record);
  void finish_mm_requests(uint32_t count);
  bool flush(Completions& out);

  std::atomic<gdma::Psn> acked_{};  // atomic only for ask_for_report()
  const SendsPosted* posted_;
  uint32_t* left_units_;  // in the rollback area, or else unused_left_units_
  DoorbellPage doorbell_;
  [[no_unique_address]] Records<SendRecord> records_;
  uint32_t finished_ = kFirstRecordIndex;
  uint32_t next_signaled_ = kFirstRecordIndex;  // no record from finished_ up to here is signaled
  SignaledCount reported_;

  MmTracker mm_;
  uint32_t unsent_bytes_ = 0;  // UC and UD: where the oldest outstanding WQE starts
  uint32_t unused_left_units_ = 0;
  bool datagram_;
  bool arm_due_ = false;
};

}  // namespace mana
