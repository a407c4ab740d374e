// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/shadow/send_tracker.h"

namespace mana {

using gdma::CqeType;
using gdma::Psn;

SendTracker::SendTracker(const Config& config, const SendsPosted& posted)
    : Tracker(kSend, config, config.queues.rq, posted),
      left_units_(config.rollback ? &config.rollback->left_units : &unused_left_units_),
      doorbell_(config.doorbell),
      records_(config.records),
      mm_(config.mm_records) {
  // All that a report touches fills the cache line that the base class began.
  MANA_ASSERT_ENDS_BY(SendTracker, reported_, sizeof(Tracker));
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
  finished_ = next_signaled_ = posted_index();
  mm_.end_before(finished_, mm_count(), false);
  mm_.rewind();
  reported_ = {};
  unsent_bytes_ = 0;
  arm_due_ = false;
  close();
}

void SendTracker::release_doorbells() {
  hold_doorbells(false);
  catch_up();
}

void SendTracker::follow_alert() {
  allow_flush_if_stopped();
  catch_up();
}

// Ignores a PSN that is old or was never posted.
MANA_INLINE void SendTracker::acknowledge(Psn psn) {
  if (psn.within(acked(), next_psn())) acked_.store(psn, std::memory_order_relaxed);
}

MANA_INLINE uint32_t SendTracker::find_signaled(uint32_t index, uint32_t end) const {
  while (index != end && !records_[index].signaled()) skip_unsignaled(&records_[index], index, end);
  return index;
}

MANA_INLINE void SendTracker::catch_up() {
  if (mode() != Mode::kRunning && mode() != Mode::kErrorSeen) return;
  const uint32_t head = posted_index();
  const Psn psn = acked();

  // No record behind an unfinished memory-management request counts as finished. The first send
  // after one is fenced on it, so any later packet that finished proves that it finished too.
  uint32_t end = head;
  for (const uint32_t count = mm_count(); !mm_.idle(count); mm_.end_oldest(true)) {
    if (!mm_.oldest().prior_psn.reached(psn)) continue;
    if (int32_t(mm_.oldest().send_index - head) < 0) end = mm_.oldest().send_index;
    break;
  }
  uint32_t index = psn + 1 == next_psn() ? end : finished_;
  while (index != end && records_[index].acknowledged_by(psn)) ++index;
  finished_ = index;
  if (!arm_due_ || !takes_directly()) return;

  // Posting never arms, so unless a signaled request is waiting for the wire, the very next packet
  // is armed. A signaled request that waits only for the MMQ is reported by that queue's CQE.
  if (next_signaled_ - index <= head - index) index = next_signaled_;
  next_signaled_ = index = find_signaled(index, head);
  const bool on_the_wire = index != head && !records_[index].acknowledged_by(psn);
  arm_due_ = false;
  arm(queues().rq, on_the_wire ? records_[index].last_psn() : psn + 1);
}

bool SendTracker::apply(const gdma::Cqe& cqe, QueueName name) {
  if (mode() != Mode::kRunning) return false;
  const CqeType type = gdma::cqe_header::Type::get(cqe.header);
  if (type == CqeType::kPsnProgress && reliable()) {
    if (gdma::cqe_progress::is_ack(cqe.detail)) acknowledge(Psn(cqe.serial));
    arm_due_ = true;
  } else if (type == CqeType::kFsnProgress) {
    const uint32_t count = mm_.count_before(gdma::Fsn(cqe.serial)) + 1;
    if (count > mm_.outstanding(mm_count())) return false;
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
  const uint32_t head = posted_index();
  uint32_t start_bytes = unsent_bytes_;
  for (uint32_t index = finished_; index != head; ++index) {
    const SendRecord& record = records_[index];
    if (start_bytes / gdma::kUnitBytes == wqe_start_units) {
      unsent_bytes_ = record.end_bytes;
      return acknowledge(record.last_psn());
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

  if (name == queues().mmq) {
    const uint32_t succeeded = mm_.count_before(gdma::Fsn(cqe.serial));
    const bool plausible = succeeded <= mm_.outstanding(mm_count());
    if (plausible) finish_mm_requests(succeeded);
    if (flush_notice || mm_.idle(mm_count())) return;
    if (plausible) acknowledge_packets_before(mm_.oldest());
    fail_request(mm_.oldest().send_index, code);
    return;
  }

  // No driver reads the PSN of a UD error, so it is trusted only to pass over unsignaled requests.
  const uint32_t signaled = datagram() ? find_signaled(finished_, head) : head;
  if (signaled == head || records_[signaled].last_psn().reached(Psn(cqe.serial))) {
    acknowledge(Psn(cqe.serial) - 1);
  }
  uint32_t index = finished_;
  while (index != head && (records_[index].acknowledged_by(acked()) ||
                           records_[index].opcode().action == Opcode::kManages)) {
    ++index;
  }
  if (flush_notice || index == head) return;
  // The request got as far as failing, so its fence on the MMQ had been met.
  mm_.end_before(index, mm_count(), true);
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
  const uint32_t head = posted_index();
  for (; finished_ != head && !out.full(); ++finished_) {
    const SendRecord& record = records_[finished_];
    out.take() = report_flushed(finished_, record.wr_id, record.completion());
  }
  mm_.end_before(finished_, mm_count(), false);
  if (finished_ != tail()) retire_through(records_[finished_ - 1], finished_);
  return finished_ == head;
}

uint32_t SendTracker::count_completions() const {
  if (may_flush()) return posted_index() - tail();
  uint32_t count = 0;
  for (uint32_t index = tail(); index != finished_; ++index) count += records_[index].signaled();
  return count;
}

}  // namespace mana
