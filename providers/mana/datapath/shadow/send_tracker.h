// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Derives send completions from progress. The adapter writes one CQE per PSN arm, saying that all
// packets up to some PSN have finished; a request is complete once that covers its last packet.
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

  // These two need no lock: a closed tracker belongs to the thread that modifies the QP.
  void start(gdma::Psn first_psn);
  bool has_work() const { return posted_index() != retired_index(); }

  // Has the adapter report now whatever has finished since the last report that was polled. This
  // needs no lock, and can add one CQE to the ring.
  void ask_for_report() const;

  void mark_stopped() { Tracker::mark_stopped(posted_index()); }

  // Drops all records. No CQE for the QP may remain in the rings.
  void reset();

  // While the kernel destroys the QP, its queue ids must not be rung.
  void hold_doorbells(bool hold);

  // The shortest way, for latency: a progress CQE that completes the only outstanding request. This
  // and the next three are for a queue that takes_directly(). Returns false if it did nothing.
  MANA_INLINE bool take_sole_completion(const gdma::Cqe& cqe, ibv_wc& completion) {
    const uint32_t next_index = tail() + 1;
    if (next_index != posted_index() || !gdma::cqe_progress::is_ack(cqe.detail)) return false;
    const SendRecord& record = records_[next_index - 1];
    const gdma::Psn psn(cqe.serial);
    if (!record.is_signaled_transfer_ending_at(psn)) return false;
    set_acked(psn);
    complete(record, completion);
    retire_through(record, unsignaled_end_ = next_index);
    arm(psn + 1);
    return true;
  }

  // Any progress CQE while the MMQ is idle. Unless it is done with, the CQE must be offered again.
  enum class Taken { kDone, kNoRoom, kDeclined };
  MANA_INLINE Taken take_progress(const gdma::Cqe& cqe, Completions& out) {
    const SendsPosted& posted = *posted_;
    const uint32_t head = posted.index.load(std::memory_order_acquire);
    if (!mm_.idle(posted.mm_count.load(std::memory_order_relaxed))) [[unlikely]] {
      return Taken::kDeclined;
    }
    apply_psn_progress(cqe, posted);
    if (!report_finished(head, out)) [[unlikely]] {
      return Taken::kNoRoom;
    }
    retire_unsignaled();
    arm(unsignaled_end_ == head ? acked() + 1 : records_[unsignaled_end_].last_psn());
    return Taken::kDone;
  }

  // Progress while the MMQ is busy. These return what serve() would.
  bool take_psn_progress_beside_mmq(const gdma::Cqe& cqe, Completions& out);
  bool take_fsn_progress(const gdma::Cqe& cqe, Completions& out);

  // Any CQE of this side. Returns false if it was dropped.
  bool apply(const gdma::Cqe& cqe, QueueName name);

  // Reports what has finished or is flushed. Returns false if `out` was too small.
  bool serve(Completions& out);

  uint32_t count_completions() const;

 private:
  uint32_t posted_index() const { return posted_->index.load(std::memory_order_acquire); }
  uint32_t posted_mm_count() const { return posted_->mm_count.load(std::memory_order_acquire); }
  MANA_INLINE gdma::Psn acked() const { return acked_.load(std::memory_order_relaxed); }
  MANA_INLINE void set_acked(gdma::Psn psn) { acked_.store(psn, std::memory_order_relaxed); }
  bool reliable() const { return queues().rq != QueueName::none(); }
  MANA_INLINE bool acknowledged(const SendRecord& record) const {
    return acked().reached_top_bits(record.request);
  }

  // Ignores a PSN that is old or was never posted.
  MANA_INLINE void advance_to(gdma::Psn psn, const SendsPosted& posted) {
    if (psn.within(acked(), posted.next_psn.load(std::memory_order_relaxed))) [[likely]] {
      set_acked(psn);
    }
  }

  MANA_INLINE void apply_psn_progress(const gdma::Cqe& cqe, const SendsPosted& posted) {
    if (gdma::cqe_progress::is_ack(cqe.detail)) [[likely]] {
      advance_to(gdma::Psn(cqe.serial), posted);
    }
  }

  // Skips at least one unsignaled record, and stops at the latest where the records wrap.
  MANA_INLINE uint32_t skip_unsignaled(uint32_t index, uint32_t end) const {
    const SendRecord* const first = &records_[index];
    const SendRecord* const stop = first + std::min(end - index, records_.adjacent_from(index));
    const SendRecord* record = first;
    while (++record != stop && !record->signaled()) continue;
    return index + uint32_t(record - first);
  }

  MANA_INLINE uint32_t find_signaled(uint32_t index, uint32_t end) const {
    while (index != end && !records_[index].signaled()) index = skip_unsignaled(index, end);
    return index;
  }

  MANA_INLINE void complete(const SendRecord& record, ibv_wc& wc) const {
    start_success(wc);
    wc.opcode = opcode_of(record);
    wc.wr_id = record.wr_id;
    wc.byte_len = record.length;
    wc.qp_num = qp_num();
  }

  // Reports the signaled records before `end` that are acknowledged, and retires each with the
  // unsignaled run before it. Leaves unsignaled_end_ at the next signaled record, or at `end`.
  // Returns false if `out` was too small.
  MANA_INLINE bool report_finished(uint32_t end, Completions& out) {
    uint32_t index = unsignaled_end_;
    while (index != end) {
      const SendRecord& record = records_[index];
      if (!record.signaled()) {
        index = skip_unsignaled(index, end);
        continue;
      }
      if (!acknowledged(record)) break;
      if (out.full()) [[unlikely]] {
        unsignaled_end_ = index;
        return false;
      }
      complete(record, out.take());
      retire_through(record, ++index);
    }
    unsignaled_end_ = index;
    return true;
  }

  // Retires the acknowledged records that no signaled one has taken along.
  MANA_INLINE void retire_unsignaled() {
    uint32_t index = tail();
    if (index == unsignaled_end_) [[likely]] {
      return;
    }
    while (index != unsignaled_end_ && acknowledged(records_[index])) ++index;
    if (index != tail()) retire_through(records_[index - 1], index);
  }

  MANA_INLINE void retire_through(const SendRecord& last, uint32_t next_index) {
    std::atomic_ref(*left_units_)
        .store(last.end_bytes / gdma::kUnitBytes, std::memory_order_relaxed);
    retire_up_to(next_index);
  }

  // Asks for the next report. Posting never arms, so with no signaled request waiting for the wire
  // the next packet is armed.
  MANA_INLINE void arm(gdma::Psn psn) const {
    doorbell_.ring(gdma::doorbell::kPsnArm, arm_at_zero_ | gdma::doorbell::armed_psn(psn));
  }

  static MANA_INLINE ibv_wc_opcode opcode_of(const SendRecord& record) {
    return ibv_wc_opcode(kOpcodes[uint8_t(record.type())]);
  }
  static const std::array<uint8_t, 32> kOpcodes;

  void apply_sent(uint32_t wqe_start_units);
  void apply_error(const gdma::Cqe& cqe, QueueName name);
  bool apply_fsn_progress(const gdma::Cqe& cqe);
  void finish_mm_requests(uint32_t count);
  void credit_fence(const MmRecord& record);
  uint32_t reportable_end(uint32_t head);
  void arm_after(uint32_t signaled, uint32_t head) const;
  bool flush(Completions& out);
  void run();

  // Packed, so that all that a report touches fills the cache line that the base class began.
  std::atomic<gdma::Psn> acked_{};
  uint64_t arm_at_zero_;  // the doorbell for PSN 0
  const SendsPosted* posted_;
  uint32_t* left_units_;  // in the rollback area, or else unused_left_units_
  DoorbellPage doorbell_;
  [[no_unique_address]] Records<SendRecord> records_;
  uint32_t unsignaled_end_ = kFirstRecordIndex;  // no record from the tail up to here is signaled

  MmTracker mm_;

  // UC and UD: the oldest record that no CQE has covered, and where its WQE starts.
  uint32_t unsent_index_ = kFirstRecordIndex;
  uint32_t unsent_bytes_ = 0;
  uint32_t unused_left_units_ = 0;
  bool datagram_;
  bool arm_due_ = false;
  bool doorbells_held_ = false;
};

}  // namespace mana
