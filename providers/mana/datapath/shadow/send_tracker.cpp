// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/shadow/send_tracker.h"

#include "providers/mana/datapath/shadow/status.h"

namespace mana {

using gdma::CqeType;
using gdma::Psn;

constinit const std::array<uint8_t, 32> SendTracker::kOpcodes = [] {
  using enum gdma::WqeType;
  std::array<uint8_t, 32> opcodes{};
  opcodes.fill(IBV_WC_SEND);
  opcodes[uint8_t(kWrite)] = opcodes[uint8_t(kWriteImm)] = IBV_WC_RDMA_WRITE;
  opcodes[uint8_t(kRead)] = IBV_WC_RDMA_READ;
  opcodes[uint8_t(kRegMr)] = IBV_WC_DRIVER1;
  opcodes[uint8_t(kLocalInv)] = IBV_WC_LOCAL_INV;
  return opcodes;
}();

SendTracker::SendTracker(const Config& config, const SendsPosted& posted)
    : Tracker(kSend, config.qp_num, config.queues, config.on_failure),
      arm_at_zero_(gdma::doorbell::psn_arm(config.queues.rq.id(), Psn(0))),
      posted_(&posted),
      left_units_(config.rollback ? &config.rollback->left_units : &unused_left_units_),
      doorbell_(config.doorbell),
      records_(config.records),
      mm_(config.mm_records),
      datagram_(config.datagram) {}

void SendTracker::start(Psn first_psn) {
  set_acked(first_psn - 1);
  run();
  if (reliable()) arm(first_psn);
}

void SendTracker::ask_for_report() const {
  if (reliable() && mode() == Mode::kRunning && has_work()) arm(acked() + 1);
}

void SendTracker::run() {
  set_mode(Mode::kRunning, doorbells_held_ ? QueueName::none() : queues().rq);
}

void SendTracker::reset() {
  const uint32_t head = posted_index();
  mm_.end_before(head, posted_mm_count(), false);
  mm_.rewind();
  unsignaled_end_ = unsent_index_ = head;
  unsent_bytes_ = 0;
  arm_due_ = false;
  close(head);
}

void SendTracker::hold_doorbells(bool hold) {
  doorbells_held_ = hold;
  if (mode() == Mode::kRunning) run();
}

bool SendTracker::apply(const gdma::Cqe& cqe, QueueName name) {
  if (mode() != Mode::kRunning) return false;
  switch (gdma::cqe_header::Type::get(cqe.header)) {
    case CqeType::kPsnProgress:
      if (!reliable()) return false;
      apply_psn_progress(cqe, *posted_);
      arm_due_ = true;
      return true;

    case CqeType::kFsnProgress:
      return apply_fsn_progress(cqe);

    case CqeType::kDatagram:
      if (reliable() || name != queues().sq) return false;
      apply_sent(gdma::cqe_sent::WqeStartUnits::get(cqe.detail));
      return true;

    case CqeType::kError:
      apply_error(cqe, name);
      set_mode(Mode::kErrorSeen);
      return true;

    default:
      return false;
  }
}

MANA_INLINE bool SendTracker::apply_fsn_progress(const gdma::Cqe& cqe) {
  const uint32_t count = mm_.count_before(gdma::Fsn(cqe.serial)) + 1;
  if (count > mm_.outstanding(posted_mm_count())) return false;
  finish_mm_requests(count);
  return true;
}

// UC and UD have one CQE per signaled WQE, so one that skips a signaled record is not genuine.
void SendTracker::apply_sent(uint32_t wqe_start_units) {
  const uint32_t head = posted_index();
  uint32_t start_bytes = unsent_bytes_;
  for (uint32_t index = unsent_index_; index != head; ++index) {
    const SendRecord& record = records_[index];
    if (start_bytes / gdma::kUnitBytes == wqe_start_units) {
      set_acked(record.last_psn());
      unsent_index_ = index + 1;
      unsent_bytes_ = record.end_bytes;
      return;
    }
    if (record.signaled()) return;
    start_bytes = record.end_bytes;
  }
}

// The CQE's serial number lies in the oldest unfinished request of its queue, so all before it
// succeeded. That request has failed, unless the CQE is only the notice of a flush.
[[gnu::noinline]] void SendTracker::apply_error(const gdma::Cqe& cqe, QueueName name) {
  const auto code = gdma::VendorError(gdma::cqe_header::VendorError::get(cqe.header));
  const bool flush_notice = code == gdma::VendorError::kRxNotEmptyOnDisable;
  const uint32_t head = posted_index();
  const uint32_t mm_count = posted_mm_count();

  if (name == queues().mmq) {
    const uint32_t succeeded = mm_.count_before(gdma::Fsn(cqe.serial));
    const bool plausible = succeeded <= mm_.outstanding(mm_count);
    if (plausible) finish_mm_requests(succeeded);
    if (flush_notice || mm_.idle(mm_count)) return;
    if (plausible) credit_fence(mm_.oldest());
    fail_request(mm_.oldest().send_index, code);
    return;
  }

  // No driver reads the PSN of a UD error, so it is trusted only to pass over unsignaled requests.
  const uint32_t signaled = datagram_ ? find_signaled(unsent_index_, head) : head;
  if (signaled == head || records_[signaled].last_psn().reached(Psn(cqe.serial))) {
    advance_to(Psn(cqe.serial) - 1, *posted_);
  }
  if (flush_notice) return;
  uint32_t index = tail();
  while (index != head && (acknowledged(records_[index]) || records_[index].manages_memory())) {
    ++index;
  }
  if (index == head) return;
  // The request got as far as failing, so its fence on the MMQ had been met.
  mm_.end_before(index, mm_count, true);
  fail_request(index, code);
}

MANA_INLINE void SendTracker::finish_mm_requests(uint32_t count) {
  for (; count != 0; --count) {
    credit_fence(mm_.oldest());
    mm_.end_oldest(true);
  }
}

// A fenced request runs only after all packets posted before it have finished.
MANA_INLINE void SendTracker::credit_fence(const MmRecord& record) {
  if (record.fenced() && !acked().reached_top_bits(record.request)) set_acked(record.prior_psn());
}

// Nothing behind an unfinished memory-management request may be reported. The first send after one
// is always fenced on it, so any later packet that finished proves that it finished too.
MANA_INLINE uint32_t SendTracker::reportable_end(uint32_t head) {
  for (const uint32_t mm_count = posted_mm_count(); !mm_.idle(mm_count); mm_.end_oldest(true)) {
    const MmRecord& record = mm_.oldest();
    if (record.prior_psn().reached(acked())) {
      return int32_t(record.send_index - head) < 0 ? record.send_index : head;
    }
  }
  return head;
}

// A signaled request that waits only for the MMQ is reported by that queue's CQE.
MANA_INLINE void SendTracker::arm_after(uint32_t signaled, uint32_t head) const {
  const bool on_the_wire = signaled != head && !acknowledged(records_[signaled]);
  arm(on_the_wire ? records_[signaled].last_psn() : acked() + 1);
}

[[gnu::noinline]] bool SendTracker::take_psn_progress_beside_mmq(const gdma::Cqe& cqe,
                                                                 Completions& out) {
  apply_psn_progress(cqe, *posted_);
  const uint32_t head = posted_index();
  if (!report_finished(reportable_end(head), out)) {
    arm_due_ = true;
    return false;
  }
  const uint32_t signaled = find_signaled(unsignaled_end_, head);
  if (signaled == head) retire_unsignaled();
  arm_after(signaled, head);
  return true;
}

[[gnu::noinline]] bool SendTracker::take_fsn_progress(const gdma::Cqe& cqe, Completions& out) {
  return !apply_fsn_progress(cqe) || report_finished(reportable_end(posted_index()), out);
}

bool SendTracker::serve(Completions& out) {
  if (mode() == Mode::kRunning || mode() == Mode::kErrorSeen) {
    const uint32_t head = posted_index();
    if (!report_finished(reportable_end(head), out)) return false;
    retire_unsignaled();
    if (arm_due_ && mode() == Mode::kRunning && !doorbells_held_ && !may_flush()) {
      arm_due_ = false;
      arm_after(find_signaled(unsignaled_end_, head), head);
    }
  }
  return !may_flush() || flush(out);
}

[[gnu::noinline]] bool SendTracker::flush(Completions& out) {
  set_mode(Mode::kFlushing);
  const uint32_t head = posted_index();
  uint32_t index = tail();
  for (; index != head && !out.full(); ++index) {
    const SendRecord& record = records_[index];
    out.take() = failed_completion(record.wr_id, qp_num(), opcode_of(record), take_code(index));
  }
  mm_.end_before(index, posted_mm_count(), false);
  if (index != tail()) retire_through(records_[index - 1], index);
  return index == head;
}

uint32_t SendTracker::count_completions() const {
  const uint32_t head = posted_index();
  if (may_flush()) return head - tail();
  uint32_t count = 0;
  for (uint32_t index = tail(); index != head && acknowledged(records_[index]); ++index) {
    count += records_[index].signaled();
  }
  return count;
}

}  // namespace mana
