// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The ledger's side of the receive queue.
#include <algorithm>

#include "tests/fault/ledger.h"

namespace mana::test::fault {
namespace {

// Shorter payloads may agree by chance.
constexpr size_t kDistinctBytes = 8;

Seen kind_of_message(ibv_qp_type type) {
  if (type == IBV_QPT_RC) return Seen::kRcMessage;
  return type == IBV_QPT_UC ? Seen::kUcMessage : Seen::kUdMessage;
}

}  // namespace

void Ledger::accept(Receive& receive) {
  arena_.lend(receive.area, Arena::kWrite);
  receives_.push_back(&receive);
}

void Ledger::book_receive(const ibv_wc& wc) {
  if (terms_.shared) return book_shared_receive(wc);
  expect(open_receives() > 0 && receives_[ended_receives_]->id() == wc.wr_id,
         "it is not the oldest open receive");
  const size_t index = ended_receives_++;
  Receive& receive = *receives_[index];
  receive.outcome = wc.status;
  arena_.recall(receive.area, Arena::kWrite);

  expect((wc.status == IBV_WC_SUCCESS) == (index < reports_.receives),
         "CQEs have reported {} receives as filled, and {} came before it", reports_.receives,
         index);
  if (wc.status == IBV_WC_SUCCESS) {
    book_message(receive, wc);
  } else if (wc.status != IBV_WC_WR_FLUSH_ERR) {
    expect(!receive_side_.failed && may_fail(receive, wc.status),
           "the receive has no reason to fail that way");
    journal_.count(Seen::kReceiveError);
    check_failure(receive_side_, wc);
  } else {
    const auto lies_here = [&](const Request* message) {
      return message->flaw == Flaw::kNone && message->payload.size() >= kDistinctBytes &&
             message->fills_receive() && receive.area.holds(message->payload, header_bytes());
    };
    expect(receive_side_.failed || std::ranges::none_of(peer_->messages_, lies_here),
           "the flushed receive holds a whole message");
    check_failure(receive_side_, wc);
  }
  if (reliable()) reconcile(index);
}

// Only a message takes a buffer from the SRQ, so none is ever flushed.
void Ledger::book_shared_receive(const ibv_wc& wc) {
  Receive& receive = terms_.shared->take(wc);
  receive.outcome = wc.status;
  receives_.push_back(&receive);
  const size_t index = ended_receives_++;
  if (wc.status == IBV_WC_SUCCESS) {
    expect(index < reports_.receives, "no CQE has reported this message");
    book_message(receive, wc);
    journal_.count(Seen::kSharedMessage);
  } else {
    const bool of_message = wc.status == IBV_WC_LOC_LEN_ERR || wc.status == IBV_WC_LOC_PROT_ERR ||
                            wc.status == IBV_WC_REM_INV_REQ_ERR;
    expect(of_message && !receive_side_.failed && may_fail(receive, wc.status),
           "the buffer has no reason to fail that way");
    expect(!is_running(), "the adapter is still running the QP");
    receive_side_.failed = true;
    journal_.count(Seen::kSharedBufferError);
  }
  reconcile(index);
}

void Ledger::book_message(const Receive& receive, const ibv_wc& wc) {
  expect(!receive_side_.failed, "a success follows a failure");
  Request& message = find_message(receive, wc);
  journal_.count(kind_of_message(terms_.type));
  if (wc.wc_flags & IBV_WC_WITH_INV) journal_.count(Seen::kRemoteInvalidation);
  if (!std::exchange(message.delivered, true) && message.on_delivery) message.on_delivery();
}

// Acknowledged messages wait while the SRQ is empty, and are lost with a buffer that fails.
bool Ledger::may_withhold_messages() const {
  return terms_.shared && (receive_side_.failed || !terms_.shared->surely_has_one());
}

// RC delivers the next message. UC and UD may skip some, and pass on what a faulty wire has
// repeated or reordered.
Request& Ledger::find_message(const Receive& receive, const ibv_wc& wc) {
  const std::vector<Request*>& messages = peer_->messages_;
  const size_t first = !reliable() && terms_.faulty_wire ? 0 : next_message_;
  const size_t end = reliable() ? std::min(first + 1, messages.size()) : messages.size();
  size_t index = first;
  while (index < end && !is_arrival_of(*messages[index], receive, wc)) ++index;
  expect(index < end, "it is not a message that was due, or its bytes are wrong");
  next_message_ = index + 1;
  return *messages[index];
}

bool Ledger::is_arrival_of(const Request& message, const Receive& receive, const ibv_wc& wc) const {
  const bool datagram = terms_.type == IBV_QPT_UD;
  const bool invalidates = message.opcode() == IBV_WR_SEND_WITH_INV;
  const unsigned flags = (message.has_immediate() ? IBV_WC_WITH_IMM : 0) |
                         (invalidates ? IBV_WC_WITH_INV : 0) | (datagram ? IBV_WC_GRH : 0);
  if (message.flaw != Flaw::kNone || wc.wc_flags != flags ||
      wc.opcode != (message.writes() ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV) ||
      wc.byte_len != header_bytes() + message.payload.size() ||
      wc.src_qp != (datagram ? peer_->terms_.qp_number : 0) ||
      ((message.has_immediate() || invalidates) && wc.imm_data != message.send.wr.imm_data)) {
    return false;
  }
  // On UC, the start of a message that was dropped may lie in the receive.
  const size_t filled = message.writes() ? 0 : wc.byte_len;
  return (message.writes() ? message.remote : receive.area)
             .holds(message.payload, header_bytes()) &&
         (terms_.type == IBV_QPT_UC || receive.area.is_blank_from(filled));
}

bool Ledger::rejects(const Receive& receive, const Request& message, ibv_wc_status status) const {
  const size_t size = header_bytes() + message.payload.size();
  if (status == IBV_WC_LOC_ACCESS_ERR) return reliable() && message.flaw == Flaw::kRemoteKey;
  if (!message.fills_receive()) return false;
  if (status == IBV_WC_LOC_LEN_ERR) return size > receive.area.size();
  if (status == IBV_WC_LOC_PROT_ERR) return size > 0 && receive.bad_key;
  return status == IBV_WC_REM_INV_REQ_ERR && message.flaw == Flaw::kInvalidatedKey;
}

// Whatever stops the responder fails its oldest receive, even a READ or WRITE with a bad key.
bool Ledger::may_fail(const Receive& receive, ibv_wc_status status) const {
  if (status == IBV_WC_FATAL_ERR) return stopped_;
  const auto is_cause = [&](const Request* request) { return rejects(receive, *request, status); };
  if (!reliable() || status == IBV_WC_LOC_ACCESS_ERR) {
    return std::ranges::any_of(peer_->sends_, is_cause);
  }
  return next_message_ < peer_->messages_.size() && is_cause(peer_->messages_[next_message_]);
}

// The two ends of an RC message must tell the same story, as far as both have told it.
void Ledger::reconcile(size_t index) const {
  if (index >= receives_.size() || index >= peer_->messages_.size()) return;
  const Receive& receive = *receives_[index];
  const Request& message = *peer_->messages_[index];
  if (!receive.outcome) return;
  // The adapter acknowledges a message before it meets a buffer of the SRQ.
  expect(message.outcome != IBV_WC_SUCCESS || receive.outcome == IBV_WC_SUCCESS || terms_.shared,
         "{:#x} succeeded, but its receive {:#x} did not", message.id(), receive.id());
  const bool refused = message.outcome == IBV_WC_REM_OP_ERR && message.flaw == Flaw::kNone;
  expect(
      !refused || receive.outcome == IBV_WC_LOC_LEN_ERR || receive.outcome == IBV_WC_LOC_PROT_ERR,
      "receive {:#x} refused {:#x}, but reported no error", receive.id(), message.id());
}

}  // namespace mana::test::fault
