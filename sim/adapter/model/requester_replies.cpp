// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The requester's side of acknowledgements, READ responses, retries and progress reports.
#include <algorithm>
#include <array>

#include "sim/adapter/model/qp.h"
#include "sim/adapter/model/requester.h"
#include "sim/adapter/opcodes.h"

namespace mana::sim {
namespace {

constexpr uint32_t kRetryForEver = 7;

// InfiniBand's encoding of min_rnr_timer.
Duration rnr_delay(uint8_t rnr_syndrome) {
  static constexpr std::array<uint32_t, 32> kTensOfMicroseconds{
      65536, 1,    2,    3,    4,    6,     8,     12,    16,    24,   32,
      48,    64,   96,   128,  192,  256,   384,   512,   768,   1024, 1536,
      2048,  3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152};
  return std::chrono::microseconds(10) * kTensOfMicroseconds[rnr_syndrome % 32];
}

Duration retry_delay(uint32_t timeout) {
  return Duration(int64_t{4096} << timeout);
}

Fault fault_of_nak(uint8_t nak_syndrome, WqeView wqe, uint32_t peer) {
  if (nak_syndrome == syndrome::kAccessError) {
    return fault(VendorError::kRxRemoteAccessNak,
                 "its peer, QP {:#x}, denied access to {} bytes at {:#x} with rkey {:#x}", peer,
                 wqe.word(gdma::send_oob::kLength), wqe.remote_address(),
                 wqe.word(gdma::send_oob::kRkey));
  }
  if (nak_syndrome == syndrome::kInvalidRequest) {
    return fault(VendorError::kRxInvalidReqNak,
                 "its peer, QP {:#x}, refused a request: the receive was too small, the QP does "
                 "not allow the operation, or the key cannot be invalidated",
                 peer);
  }
  return fault(VendorError::kRxRemoteOpErrNak, "its peer, QP {:#x}, could not use its receive",
               peer);
}

}  // namespace

void Requester::receive(const Packet& reply) {
  if (reply.operation == Operation::kAcknowledge) {
    receive_acknowledge(reply);
    if (qp_.state() == QpState::kRts) settle();
  } else {
    receive_read_response(reply);
  }
}

void Requester::receive_acknowledge(const Packet& reply) {
  const Psn psn(reply.psn);
  if (psn.since(first_unfinished()) >= sent_end_.since(first_unfinished())) return;  // stale
  Counters& counters = qp_.port().counters;
  const uint8_t kind = reply.syndrome & syndrome::kKindMask;
  if (!acknowledge_before(kind == 0 ? psn + 1 : psn)) {
    ++counters.requester_implicit_nak;
    return recover_from_loss();
  }
  if (kind == syndrome::kRnr) {
    ++counters.requester_rnr_nak;
    wait_for_receiver(reply.syndrome);
  } else if (reply.syndrome == syndrome::kSequenceError) {
    ++counters.requester_oos_nak;
    recover_from_loss();
  } else if (kind != 0) {
    fail_oldest(fault_of_nak(reply.syndrome, send_queue_.at(requests_.front().position),
                             qp_.attributes().dest_qp),
                reply.syndrome);
  }
}

void Requester::receive_read_response(const Packet& reply) {
  const Psn psn(reply.psn);
  if (psn.since(first_unfinished()) >= sent_end_.since(first_unfinished())) return;  // stale
  if (!acknowledge_before(psn)) {
    ++qp_.port().counters.requester_readresp_psn_mismatch;
    return recover_from_loss();
  }
  const Request& request = requests_.front();
  if (request.type != WqeType::kRead) return;

  const uint32_t offset = psn.since(request.first_psn) * qp_.attributes().mtu_bytes;
  const uint32_t expected_bytes = std::min(request.length - offset, qp_.attributes().mtu_bytes);
  if (reply.payload.size() != expected_bytes) {
    return fail_oldest(fault(VendorError::kRxReadRespLenMismatch,
                             "a READ response has {} bytes instead of {}; the two QPs' MTUs differ",
                             reply.payload.size(), expected_bytes));
  }
  Device& device = qp_.device();
  if (offset == 0) device.scatter.separate();
  device.scatter.set_label(psn.raw());
  if (auto problem =
          device.regions.stage(qp_.spec().pd, read_queue_.at(request.read_position).sges(), offset,
                               reply.payload, key_use::kReadDestination, device.scatter)) {
    return fail_oldest(*problem);
  }
  advance_to(psn + 1);
}

// A reply vouches for all that came before it, except for READs, whose data must arrive. Returns
// whether all of it is now finished.
bool Requester::acknowledge_before(Psn psn) {
  while (first_unfinished() != psn) {
    const Request& request = requests_.front();
    if (request.type == WqeType::kRead) return false;
    const Psn from = first_unfinished();
    advance_to(from + std::min(psn.since(from), request.end_psn().since(from)));
  }
  return true;
}

void Requester::advance_to(Psn end) {
  const Psn from = first_unfinished();
  const uint32_t packets = end.since(from);
  if (packets == 0) return;
  if (next_psn_.since(from) < packets) next_psn_ = end;
  acked_ = end - 1;
  while (!requests_.empty() && requests_.front().end_psn().since(from) <= packets) {
    if (requests_.front().type == WqeType::kRead) {
      read_queue_.finish();
      --reads_in_flight_;
    }
    ++sent_messages_;
    sent_bytes_ += requests_.front().length;
    send_queue_.finish();
    requests_.pop();
    if (cursor_ > 0) --cursor_;
  }
  if (!qp_.is_reliable()) return;
  window_ = std::min(window_ + packets, kFullWindow);
  timeouts_ = rnr_naks_ = 0;
  went_back_ = waiting_for_receiver_ = false;
  progressed_ = ever_progressed_ = unreported_progress_ = true;
}

// Puts the READ responses so far into memory. Returns whether the QP lives on.
bool Requester::commit() {
  const auto failure = qp_.device().scatter.finish();
  if (!failure) return true;
  acked_ = Psn(failure->label) - 1;
  qp_.fail(QueueRole::kRead, key_use::kReadDestination.unmapped(*failure), failure->label);
  return false;
}

void Requester::settle() {
  if (!commit() || !std::exchange(progressed_, false)) return;
  if (!waiting_for_receiver_) restart_retry_timer();
  report_if_due();
  if (send_queue_.has_unfinished() || qp_.mmq().queue().has_next()) qp_.wake_requester();
}

void Requester::fail_oldest(const Fault& fault, uint8_t nak_syndrome) {
  if (commit()) qp_.fail(QueueRole::kRead, fault, first_unfinished().raw(), nak_syndrome);
}

void Requester::wait_for_receiver(uint8_t rnr_syndrome) {
  if (waiting_for_receiver_) return;
  const QpAttributes& attributes = qp_.attributes();
  if (attributes.rnr_retry != kRetryForEver && rnr_naks_++ >= attributes.rnr_retry) {
    return fail_oldest(fault(VendorError::kRxRnrNak,
                             "its peer, QP {:#x}, had no receive posted, and rnr_retry is {}",
                             attributes.dest_qp, attributes.rnr_retry),
                       rnr_syndrome);
  }
  timeouts_ = 0;
  waiting_for_receiver_ = true;
  retry_timer_.start(qp_.device().now() + rnr_delay(rnr_syndrome));
}

// One loss shows in many replies, so only the first sends the requester back.
void Requester::recover_from_loss() {
  if (!went_back_ && !waiting_for_receiver_) go_back(kWindowAfterLoss);
}

void Requester::go_back(uint32_t window) {
  next_psn_ = first_unfinished();
  cursor_ = 0;
  window_ = window;
  went_back_ = must_reread_ = true;
  ++retransmissions_;
  retry_timer_.stop();
  qp_.wake_requester();
}

void Requester::restart_retry_timer() {
  const uint32_t timeout = qp_.attributes().timeout;
  if (timeout == 0 || next_psn_ == first_unfinished()) return retry_timer_.stop();
  retry_timer_.start(qp_.device().now() + retry_delay(timeout));
}

void Requester::on_retry_timer() {
  if (std::exchange(waiting_for_receiver_, false)) return go_back(1);
  const QpAttributes& attributes = qp_.attributes();
  ++qp_.port().counters.requester_timeout;
  if (timeouts_++ < attributes.retry_count) return go_back(kWindowAfterLoss);
  fail_oldest(
      fault(VendorError::kTxRetryLimitExceeded,
            "its peer, QP {:#x}, did not answer PSN {:#x} in {} tries of {} us each: the "
            "peer is gone, in ERR, not yet in RTR or connected otherwise, or the link is down",
            attributes.dest_qp, first_unfinished().raw(), timeouts_,
            retry_delay(attributes.timeout).count() / 1000));
}

void Requester::arm(Psn psn) {
  armed_ = psn;
  unanswered_report_.reset();
  report_timer_.stop();
  report_if_due();
}

void Requester::report_if_due() {
  if (!armed_ || !ever_progressed_ || !acked_.reached(*armed_) || report_timer_.running()) return;
  const Duration delay = qp_.device().config.behaviour.progress_delay;
  if (delay == Duration::zero()) return write_report();
  report_timer_.start(qp_.device().now() + delay);
}

void Requester::write_report() {
  armed_.reset();
  unreported_progress_ = false;
  const uint64_t serial = ++qp_.device().reports_written;
  unanswered_report_ = serial;
  qp_.send_cq().note_report(qp_.number(), serial);
  const bool names_send_queue = qp_.device().config.behaviour.progress_names_send_queue;
  qp_.complete(names_send_queue ? QueueRole::kSend : QueueRole::kRead,
               {.header = gdma::cqe_header::Type::put(gdma::CqeType::kPsnProgress),
                .detail = gdma::cqe_progress::Msn::put(last_finished_ssn().raw()) |
                          gdma::cqe_progress::Syndrome::put(syndrome::kAck),
                .serial = acked_.raw()});
}

}  // namespace mana::sim
