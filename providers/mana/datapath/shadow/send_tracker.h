// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Derives send completions from progress. The adapter writes one CQE per PSN arm, saying that all
// packets up to some PSN have finished; a request is complete once that covers its last packet.
//
// Whatever kind of CQE brought the news, it passes through the same steps: acknowledge() notes the
// PSN, catch_up() finds the records that it finishes and arms for the next report, and report()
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

  // An RC QP is one that has a requester RQ.
  struct Config : Tracker::Config {
    DoorbellPage doorbell;
    std::span<SendRecord> records;
    std::span<MmRecord> mm_records;
    gdma::RollbackArea* rollback;
  };

  SendTracker(const Config& config, const SendsPosted& posted);

  // These need no lock. A closed tracker belongs to the thread that modifies the QP.
  void start(gdma::Psn first_psn);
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
    const SendsPosted& sends = posted();
    const uint32_t head = sends.index.load(std::memory_order_acquire);
    if (!sends.signaled.load(std::memory_order_relaxed).is_one_more_than(reported_) ||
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
      if (MANA_UNLIKELY(!record->signaled())) {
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
  const SendsPosted& posted() const { return static_cast<const SendsPosted&>(Tracker::posted()); }
  gdma::Psn next_psn() const { return posted().next_psn.load(std::memory_order_relaxed); }
  uint32_t mm_count() const { return posted().mm_count.load(std::memory_order_acquire); }
  MANA_INLINE gdma::Psn acked() const { return acked_.load(std::memory_order_relaxed); }
  bool reliable() const { return queues().rq != QueueName::none(); }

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

  MANA_INLINE void complete(const SendRecord& record, ibv_wc& wc) {
    reported_.count();
    report_success(wc, record.wr_id, record.completion(), record.length);
  }

  // The adapter needs the WQEs up to this one no more, and the poster may reuse their records.
  MANA_INLINE void retire_through(const SendRecord& last, uint32_t next_index) {
    std::atomic_ref(*left_units_)
        .store(last.end_bytes / gdma::kUnitBytes, std::memory_order_relaxed);
    retire_up_to(next_index);
  }

  void acknowledge(gdma::Psn psn);
  void catch_up();
  uint32_t find_signaled(uint32_t index, uint32_t end) const;
  void apply_sent(uint32_t wqe_start_units);
  void apply_error(const gdma::Cqe& cqe, QueueName name);
  void acknowledge_packets_before(const MmRecord& record);
  void finish_mm_requests(uint32_t count);
  bool flush(Completions& out);

  std::atomic<gdma::Psn> acked_{};  // atomic only for ask_for_report()
  uint32_t* left_units_;            // in the rollback area, or else unused_left_units_
  DoorbellPage doorbell_;
  [[no_unique_address]] Records<SendRecord> records_;
  uint32_t finished_ = kFirstRecordIndex;
  uint32_t next_signaled_ = kFirstRecordIndex;  // no record from finished_ up to here is signaled
  SignaledCount reported_;

  MmTracker mm_;
  uint32_t unsent_bytes_ = 0;  // UC and UD: where the oldest outstanding WQE starts
  uint32_t unused_left_units_ = 0;
  bool arm_due_ = false;
};

}  // namespace mana
