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

  void mark_stopped() { Tracker::mark_stopped(posted_index()); }

  // Drops all records. No CQE for the QP may remain in the rings.
  void reset();

  // While the kernel destroys the QP, its queue ids must not be rung.
  void hold_doorbells(bool hold);

  // The common case in one step: a progress CQE for a queue that takes_directly().
  // Returns what serve() would.
  MANA_INLINE bool take_progress(const gdma::Cqe& cqe, Completions& out) {
    const uint32_t head = posted_index();
    if (gdma::cqe_progress::is_ack(cqe.detail)) [[likely]] {
      advance_to(gdma::Psn(cqe.serial), head);
    }
    if (!mm_.idle(posted_mm_count())) [[unlikely]] {
      arm_due_ = true;
      return false;
    }
    if (!report_finished(head, out)) [[unlikely]] {
      arm_due_ = true;
      return false;
    }
    arm(head);
    return true;
  }

  // Any CQE of this side. Returns false if it was dropped.
  bool apply(const gdma::Cqe& cqe, QueueName name);

  // Reports what has finished or is flushed. Returns false if `out` was too small.
  bool serve(Completions& out);

  uint32_t count_completions() const;

 private:
  uint32_t posted_index() const { return posted_->index.load(std::memory_order_acquire); }
  uint32_t posted_mm_count() const { return posted_->mm_count.load(std::memory_order_acquire); }
  bool reliable() const { return queues().rq != QueueName::none(); }
  MANA_INLINE bool acknowledged(const SendRecord& record) const {
    return acked_.reached(record.last_psn());
  }

  // Ignores a PSN that is old or was never posted.
  MANA_INLINE void advance_to(gdma::Psn psn, uint32_t head) {
    if (head == tail()) return;
    const gdma::Psn newest = records_[head - 1].last_psn();
    if (psn.since(acked_) <= newest.since(acked_)) [[likely]] {
      acked_ = psn;
    }
  }

  MANA_INLINE uint32_t find_signaled(uint32_t index, uint32_t end) const {
    while (index != end && !records_[index].signaled()) ++index;
    return index;
  }

  // Retires the acknowledged records before `end`. A signaled record takes the unsignaled run
  // before it along, and unsignaled ones need no room in `out`.
  MANA_INLINE bool report_finished(uint32_t end, Completions& out) {
    const uint32_t old_tail = tail();
    uint32_t index = old_tail;
    uint32_t signaled = find_signaled(unsignaled_end_, end);
    bool fitted = true;
    while (signaled != end) {
      const SendRecord& record = records_[signaled];
      if (!acknowledged(record)) break;
      if (out.full()) [[unlikely]] {
        fitted = false;
        break;
      }
      *out.next++ = {.wr_id = record.wr_id,
                     .opcode = opcode_of(record),
                     .byte_len = record.length,
                     .qp_num = qp_num()};
      index = signaled + 1;
      signaled = find_signaled(index, end);
    }
    unsignaled_end_ = signaled;
    while (index != signaled && acknowledged(records_[index])) ++index;
    if (index != old_tail) retire(index);
    return fitted;
  }

  MANA_INLINE void retire(uint32_t index) {
    if (rollback_) {
      std::atomic_ref(rollback_->left_units)
          .store(records_[index - 1].end_bytes / gdma::kUnitBytes, std::memory_order_relaxed);
    }
    retire_up_to(index);
  }

  // Asks for the next report. Posting never arms, so with no signaled request waiting for the wire
  // the next packet is armed. unsignaled_end_ must be the oldest signaled record, or `head`.
  MANA_INLINE void arm(uint32_t head) const { arm_for(unsignaled_end_, head); }
  MANA_INLINE void arm_for(uint32_t signaled, uint32_t head) const {
    const bool waiting = signaled != head && !acknowledged(records_[signaled]);
    const gdma::Psn psn = waiting ? records_[signaled].last_psn() : acked_ + 1;
    doorbell_.ring(gdma::doorbell::kPsnArm, gdma::doorbell::psn_arm(arm_id_, psn));
  }

  static MANA_INLINE ibv_wc_opcode opcode_of(const SendRecord& record) {
    return ibv_wc_opcode(kOpcodes[uint8_t(record.type())]);
  }
  static const std::array<uint8_t, 32> kOpcodes;

  void apply_sent(uint32_t wqe_start_units);
  void apply_error(const gdma::Cqe& cqe, QueueName name);
  void finish_mm_requests(uint32_t count);
  void credit_fence(const MmRecord& record);
  uint32_t reportable_end(uint32_t head);
  bool flush(Completions& out);
  void run();

  gdma::Psn acked_;
  uint32_t unsignaled_end_ = kFirstRecordIndex;  // no record from the tail up to here is signaled
  uint32_t arm_id_;
  const SendsPosted* posted_;
  gdma::RollbackArea* rollback_;
  DoorbellPage doorbell_;
  Records<SendRecord> records_;
  MmTracker mm_;

  // UC and UD: the oldest record that no CQE has covered, and where its WQE starts.
  uint32_t unsent_index_ = kFirstRecordIndex;
  uint32_t unsent_bytes_ = 0;
  bool datagram_;
  bool arm_due_ = false;
  bool doorbells_held_ = false;
};

}  // namespace mana
