// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The ledger's side of the send queue, and its closing checks.
#include "tests/fault/ledger.h"

#include <algorithm>

#include "tests/support/print.h"

namespace mana::test::fault {
namespace {

ibv_wc_opcode completion_opcode(const Request& request) {
  if (request.reads()) return IBV_WC_RDMA_READ;
  if (request.writes()) return IBV_WC_RDMA_WRITE;
  if (request.fills_receive()) return IBV_WC_SEND;
  return request.opcode() == IBV_WR_LOCAL_INV ? IBV_WC_LOCAL_INV : IBV_WC_DRIVER1;
}

bool lends_local(const Request& request) {
  return !request.is_inline() && request.flaw != Flaw::kLocalKey;
}

bool lends_remote(const Request& request) {
  return request.flaw == Flaw::kNone;
}

Arena::Use local_use(const Request& request) {
  return request.reads() ? Arena::kWrite : Arena::kRead;
}

Arena::Use remote_use(const Request& request) {
  return request.reads() ? Arena::kRead : Arena::kWrite;
}

Seen kind_of_error(ibv_wc_status status) {
  if (status == IBV_WC_LOC_PROT_ERR) return Seen::kLocalError;
  if (status == IBV_WC_RNR_RETRY_EXC_ERR) return Seen::kRnrExceeded;
  return status == IBV_WC_RETRY_EXC_ERR ? Seen::kRetriesExceeded : Seen::kRemoteError;
}

}  // namespace

void Ledger::lend(const Request& request) {
  if (lends_local(request)) arena_.lend(request.local, local_use(request));
  if (lends_remote(request)) arena_.lend(request.remote, remote_use(request));
}

void Ledger::recall(const Request& request) {
  if (lends_local(request)) arena_.recall(request.local, local_use(request));
  if (lends_remote(request)) arena_.recall(request.remote, remote_use(request));
}

void Ledger::accept(Request& request) {
  request.accepted = true;
  request.message_index = messages_.size();
  sends_.push_back(&request);
  if (request.takes_receive()) messages_.push_back(&request);
}

// Only RC has a PSN to arm, and a modify to ERR cuts off an answer that is slow to come.
void Ledger::note_move_to_error() {
  note_stop();
  if (!reliable() || !terms_.prompt_progress || !is_running()) return;
  finished_before_modify_ = terms_.ask_adapter().sent_messages;
  if (!terms_.flush_cqes && finished_before_modify_ > reports_.transfers) {
    journal_.count(Seen::kUnreportedAtModify);
  }
}

void Ledger::book(const ibv_wc& wc) {
  expect(!closed_, "a completion outlived RESET or destroy");
  wc.wr_id % 2 == 0 ? book_send(wc) : book_receive(wc);
}

void Ledger::book_send(const ibv_wc& wc) {
  // The unsignaled requests that it passes over have succeeded.
  for (; open_sends() > 0 && sends_[ended_sends_]->id() != wc.wr_id; ++ended_sends_) {
    Request& passed = *sends_[ended_sends_];
    expect(!passed.signaled && !send_side_.failed, "it is not the turn of {:#x} but of {:#x}",
           wc.wr_id, passed.id());
    end_send(passed, IBV_WC_SUCCESS);
  }
  expect(open_sends() > 0, "no such request is open");
  Request& request = *sends_[ended_sends_++];

  if (wc.status == IBV_WC_SUCCESS) {
    expect(request.signaled, "the request is unsignaled");
    expect(!send_side_.failed, "a success follows a failure");
    expect(wc.opcode == completion_opcode(request), "the opcode is wrong");
    expect(!request.reads() || wc.byte_len == request.payload.size(), "the length is wrong");
  } else {
    if (!send_side_.failed) check_first_failure(ended_sends_ - 1);
    if (wc.status != IBV_WC_WR_FLUSH_ERR) {
      expect(may_fail(request, wc.status), "the request has no reason to fail that way");
      // Only the MMQ, when it is not fenced, can fail ahead of unfinished requests.
      const bool may_overtake = request.manages_memory() && !request.is_fenced();
      expect(!send_side_.flushed || may_overtake, "finished requests before it were flushed");
      journal_.count(kind_of_error(wc.status));
    }
    check_failure(send_side_, wc);
  }
  end_send(request, wc.status);
}

// The peer's memory stays lent while packets for it may be under way.
void Ledger::end_send(Request& request, ibv_wc_status status) {
  request.outcome = status;
  if (lends_local(request)) arena_.recall(request.local, local_use(request));
  if (status == IBV_WC_SUCCESS) check_success(request);
  if (reliable() && request.takes_receive()) peer_->reconcile(request.message_index);
}

void Ledger::check_success(const Request& request) {
  const bool unnoticed = !reliable() && request.flaw == Flaw::kRemoteKey;
  expect(request.flaw == Flaw::kNone || unnoticed, "{:#x} succeeded with a bad key", request.id());
  if (!reliable()) return;

  if (request.reads()) {
    expect(request.local.holds(request.payload), "READ {:#x} has the wrong bytes", request.id());
    journal_.count(Seen::kRead);
  } else if (request.writes()) {
    expect(request.remote.holds(request.payload), "WRITE {:#x} has the wrong bytes", request.id());
    arena_.recall(request.remote, Arena::kWrite);
    journal_.count(Seen::kWrite);
  } else if (request.manages_memory()) {
    const bool invalidates = request.opcode() == IBV_WR_LOCAL_INV;
    journal_.count(invalidates ? Seen::kLocalInvalidation : Seen::kRegistration);
  }
  if (!request.takes_receive()) return;
  if (const SharedBuffers* shared = peer_->terms_.shared) {
    return journal_.count(Seen::kWaitingMessage, !request.delivered && !shared->surely_has_one());
  }
  expect(request.message_index < peer_->receives_.size(), "{:#x} succeeded without a receive",
         request.id());
  expect(!request.fills_receive() ||
             peer_->receives_[request.message_index]->area.holds(request.payload),
         "SEND {:#x} succeeded, but its receive has other bytes", request.id());
}

// All before this request have succeeded and none after it can, so this is where the provider draws
// the line: not before anything that it could know to be finished, nor after anything unfinished.
void Ledger::check_first_failure(size_t index) {
  const std::span earlier = std::span(sends_).first(index);
  const size_t mm_requests = std::ranges::count_if(earlier, &Request::manages_memory);
  const size_t transfers = index - mm_requests;
  const size_t signaled = std::ranges::count_if(earlier, &Request::signaled);

  expect(transfers <= terms_.ask_adapter().sent_messages, "an unfinished request has succeeded");
  // A transfer starts only when the MMQ has finished all that was posted before it.
  expect(transfers >= reports_.transfers && signaled >= reports_.signaled_datagrams,
         "a CQE has reported it as finished");
  expect(transfers >= finished_before_modify_, "it had finished before the move to ERR");

  // The MMQ can overtake, so a later request of that queue proves something only if it is fenced.
  size_t mm_seen = mm_requests;
  for (const Request* request : std::span(sends_).subspan(index)) {
    if (!request->manages_memory()) continue;
    if (++mm_seen > reports_.mm_requests) break;
    expect(request != sends_[index] && !request->is_fenced(),
           "the MMQ has reported {:#x} as finished", request->id());
  }
  if (reports_.flush_cqe_told_more) journal_.count(Seen::kReportedByFlushCqe);
}

bool Ledger::may_fail(const Request& request, ibv_wc_status status) const {
  if (status == IBV_WC_LOC_PROT_ERR) {
    return request.flaw == (request.manages_memory() ? Flaw::kInvalidatedKey : Flaw::kLocalKey);
  }
  if (!reliable() || request.manages_memory() || request.flaw == Flaw::kLocalKey) return false;
  switch (status) {
    case IBV_WC_REM_ACCESS_ERR:
      return request.flaw == Flaw::kRemoteKey;
    case IBV_WC_REM_OP_ERR: {
      if (request.flaw == Flaw::kInvalidatedKey) return true;
      if (const SharedBuffers* shared = peer_->terms_.shared)
        return request.fills_receive() && request.payload.size() > shared->buffer_bytes();
      if (request.message_index >= peer_->receives_.size()) return false;
      const Receive& receive = *peer_->receives_[request.message_index];
      return rejects(receive, request, IBV_WC_LOC_LEN_ERR) ||
             rejects(receive, request, IBV_WC_LOC_PROT_ERR);
    }
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return request.takes_receive() && terms_.finite_rnr_retry;
    case IBV_WC_RETRY_EXC_ERR:
      return terms_.faulty_wire || !peer_->is_running();
    default:
      return false;
  }
}

void Ledger::check_failure(Side& side, const ibv_wc& wc) {
  const bool flush = wc.status == IBV_WC_WR_FLUSH_ERR;
  if (flush) journal_.count(Seen::kFlush);
  if (flush && side.flushed) return;

  const sim::QpStatus adapter = terms_.ask_adapter();
  expect(adapter.state == sim::QpState::kError, "the adapter is still running the QP");
  if (flush) {
    const bool by_buffer =
        terms_.shared && (receive_side_.failed || terms_.shared->one_may_have_failed());
    expect(stopped_ || by_buffer || !adapter.failure.empty(), "the QP has no reason to flush");
  } else {
    expect(!side.had_error, "it is the queue's second error");
    expect(adapter.failure.ends_with(fmt::format("(vendor error {:#x})", wc.vendor_err)),
           "the adapter's explanation is another: '{}'", adapter.failure);
  }
  side.failed = true;
  (flush ? side.flushed : side.had_error) = true;
}

void Ledger::close() {
  closed_ = true;
  journal_.count(Seen::kDiscard, open_sends() + open_receives());
  for (const Request* request : std::span(sends_).subspan(ended_sends_)) {
    if (lends_local(*request)) arena_.recall(request->local, local_use(*request));
  }
  for (const Receive* receive : std::span(receives_).subspan(ended_receives_)) {
    arena_.recall(receive->area, Arena::kWrite);
  }
}

void Ledger::expect_reported(uint64_t finished) const {
  for (const Request* request : sends_) {
    if (request->manages_memory()) continue;
    if (finished-- == 0) return;
    expect(request->outcome || !request->signaled,
           "QP {:#x}: the adapter has finished {:#x}, but no poll says so", terms_.qp_number,
           request->id());
  }
}

void Ledger::expect_nothing_due() const {
  if (closed_) return;
  for (const Request* request : std::span(sends_).subspan(ended_sends_)) {
    expect(!request->signaled && !send_side_.failed, "QP {:#x}: request {:#x} never ended",
           terms_.qp_number, request->id());
  }
  expect(open_receives() == 0 || is_running(), "QP {:#x} is in ERR, but {} receives never ended",
         terms_.qp_number, open_receives());
  if (!reliable() || peer_->closed_ || peer_->may_withhold_messages()) return;
  for (const Request* message : messages_) {
    expect(message->delivered || message->outcome != IBV_WC_SUCCESS,
           "QP {:#x}: {:#x} succeeded, but its receive never completed", terms_.qp_number,
           message->id());
  }
}

// A failure of the responder raises an event; any other belongs to a request.
void Ledger::expect_drained() const {
  expect_nothing_due();
  expect(had_last_wqe_event_ == (terms_.shared != nullptr),
         "QP {:#x}: LAST_WQE_REACHED is for the QPs of an SRQ, and for all of them",
         terms_.qp_number);
  const std::string failure = terms_.ask_adapter().failure;
  expect(failure.empty() || had_fatal_event_ || send_side_.had_error || !terms_.error_cqes,
         "QP {:#x} reported only flushes, although {}", terms_.qp_number, failure);
}

}  // namespace mana::test::fault
