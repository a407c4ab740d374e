// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/shadow/send_tracker.h"

#include "providers/mana/datapath/shadow/status.h"

namespace mana {

using gdma::CqeType;
using gdma::Psn;

SendTracker::SendTracker(const Config& config, const SendsPosted& posted)
    : Tracker(kSend, config.qp_num, config.queues, config.queues.rq, config.on_failure),
      posted_(&posted),
      left_units_(config.rollback ? &config.rollback->left_units : &unused_left_units_),
      doorbell_(config.doorbell),
      records_(config.records),
      mm_(config.mm_records),
      datagram_(config.datagram) {
  MANA_ASSERT_CACHE_LINES(SendTracker, direct_name_, reported_, 1);
}

void SendTracker::start(Psn first_psn) {
  acked_.store(first_psn - 1, std::memory_order_relaxed);
  set_mode(Mode::kRunning);
  if (reliable()) arm(queues().rq, first_psn);
}

void SendTracker::ask_for_report() const {
  if (reliable() && mode() == Mode::kRunning && has_work()) arm(queues().rq, acked() + 1);
}

void SendTracker::reset() {
  const Posted posted = load_posted();
  mm_.end_before(posted.index, posted.mm_count, false);
  mm_.rewind();
  finished_ = next_signaled_ = posted.index;
  reported_ = {};
  unsent_bytes_ = 0;
  arm_due_ = false;
  close(posted.index);
}

void SendTracker::release_doorbells() {
  hold_doorbells(false);
  catch_up();
}

void SendTracker::follow_alert() {
  allow_flush_if_stopped();
  catch_up();
}

// Draws the consequences of all that is known: which records have finished, and what to arm.
MANA_INLINE void SendTracker::catch_up() {
  if (mode() != Mode::kRunning && mode() != Mode::kErrorSeen) return;
  const Posted posted = load_posted();
  const Psn psn = acked();
  // No record behind an unfinished memory-management request counts as finished. The first send
  // after one is always fenced on it, so any later packet that finished proves that it finished
  // too.
  while (!mm_.idle(posted.mm_count) && !mm_.oldest().prior_psn.reached(psn)) mm_.end_oldest(true);
  const bool waits =
      !mm_.idle(posted.mm_count) && int32_t(mm_.oldest().send_index - posted.index) < 0;
  const uint32_t finished =
      find_finished(psn, posted, waits ? mm_.oldest().send_index : posted.index);
  if (arm_due_ && takes_directly()) {
    arm_due_ = false;
    arm(queues().rq, psn_to_arm(psn, finished, posted.index));
  }
}

bool SendTracker::apply(const gdma::Cqe& cqe, QueueName name) {
  if (mode() != Mode::kRunning) return false;
  const CqeType type = gdma::cqe_header::Type::get(cqe.header);
  if (type == CqeType::kPsnProgress && reliable()) {
    acknowledge_progress(cqe, load_posted());
    arm_due_ = true;
  } else if (type == CqeType::kFsnProgress) {
    const uint32_t count = mm_.count_before(gdma::Fsn(cqe.serial)) + 1;
    if (count > mm_.outstanding(load_posted().mm_count)) return false;
    finish_mm_requests(count);
  } else if (type == CqeType::kDatagram && !reliable() && name == queues().sq) {
    apply_sent(gdma::cqe_sent::WqeStartUnits::get(cqe.detail));
  } else if (type == CqeType::kError) {
    apply_error(cqe, name);
    set_mode(Mode::kErrorSeen);
  } else {
    return false;
  }
  catch_up();
  return true;
}

// UC and UD have one CQE per signaled WQE, so one that skips a signaled record is not genuine.
[[gnu::noinline]] void SendTracker::apply_sent(uint32_t wqe_start_units) {
  const Posted posted = load_posted();
  uint32_t start_bytes = unsent_bytes_;
  for (uint32_t index = finished_; index != posted.index; ++index) {
    const SendRecord& record = records_[index];
    if (start_bytes / gdma::kUnitBytes == wqe_start_units) {
      unsent_bytes_ = record.end_bytes;
      acknowledge(record.last_psn(), posted);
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
  const Posted posted = load_posted();
  const uint32_t head = posted.index;

  if (name == queues().mmq) {
    const uint32_t succeeded = mm_.count_before(gdma::Fsn(cqe.serial));
    const bool plausible = succeeded <= mm_.outstanding(posted.mm_count);
    if (plausible) finish_mm_requests(succeeded);
    if (flush_notice || mm_.idle(posted.mm_count)) return;
    if (plausible) acknowledge_packets_before(mm_.oldest());
    fail_request(mm_.oldest().send_index, code);
    return;
  }

  // No driver reads the PSN of a UD error, so it is trusted only to pass over unsignaled requests.
  const uint32_t signaled = datagram_ ? find_signaled(finished_, head) : head;
  if (signaled == head || records_[signaled].last_psn().reached(Psn(cqe.serial))) {
    acknowledge(Psn(cqe.serial) - 1, posted);
  }
  uint32_t index = finished_;
  while (index != head && (records_[index].acknowledged_by(acked()) ||
                           records_[index].opcode().action == Opcode::kManages)) {
    ++index;
  }
  if (flush_notice || index == head) return;
  // The request got as far as failing, so its fence on the MMQ had been met.
  mm_.end_before(index, posted.mm_count, true);
  fail_request(index, code);
}

MANA_INLINE void SendTracker::finish_mm_requests(uint32_t count) {
  for (; count != 0; --count) {
    acknowledge_packets_before(mm_.oldest());
    mm_.end_oldest(true);
  }
}

// The adapter has begun this request. If it is fenced, all packets posted before it have finished.
MANA_INLINE void SendTracker::acknowledge_packets_before(const MmRecord& record) {
  if (record.fenced && !acked().reached(record.prior_psn)) {
    acked_.store(record.prior_psn, std::memory_order_relaxed);
  }
}

bool SendTracker::serve(Completions& out) {
  return report(out) && (!may_flush() || flush(out));
}

[[gnu::noinline]] bool SendTracker::flush(Completions& out) {
  set_mode(Mode::kFlushing);
  const Posted posted = load_posted();
  for (; finished_ != posted.index && !out.full(); ++finished_) {
    const SendRecord& record = records_[finished_];
    out.take() =
        failed_completion(record.wr_id, qp_num(), record.completion(), take_code(finished_));
  }
  mm_.end_before(finished_, posted.mm_count, false);
  if (finished_ != tail()) retire_through(records_[finished_ - 1], finished_);
  return finished_ == posted.index;
}

uint32_t SendTracker::count_completions() const {
  if (may_flush()) return posted_index() - tail();
  uint32_t count = 0;
  for (uint32_t index = tail(); index != finished_; ++index) count += records_[index].signaled();
  return count;
}

}  // namespace mana
