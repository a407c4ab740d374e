// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The judge. It knows what was posted and what the verbs promise, and shares no code with the
// provider: every accepted request ends once, in order, with the right bytes and for a good reason.
// What the adapter has finished and reported is a success, whatever befalls the QP afterwards.
#pragma once

#include <functional>
#include <vector>

#include "sim/adapter/status.h"
#include "tests/fault/journal.h"
#include "tests/fault/reports.h"
#include "tests/fault/requests.h"
#include "tests/fault/shared_buffers.h"

namespace mana::test::fault {

// Of one QP, from INIT to RESET or destroy.
class Ledger {
 public:
  struct Terms {
    uint32_t qp_number;
    ibv_qp_type type;
    bool faulty_wire;
    bool finite_rnr_retry;
    bool error_cqes;
    bool flush_cqes;
    bool prompt_progress;  // an arm for a finished PSN is answered at once
    std::function<sim::QpStatus()> ask_adapter;
    SharedBuffers* shared;  // null unless the QP uses the SRQ
  };

  Ledger(Terms terms, const Reports& reports, Arena& arena, Journal& journal)
      : terms_(std::move(terms)), reports_(reports), arena_(arena), journal_(journal) {}
  void set_peer(Ledger& peer) { peer_ = &peer; }

  // Lend before the post, since the adapter may start at once; then accept or recall. Accepted
  // requests must outlive the ledger and its peer.
  void lend(const Request& request);
  void recall(const Request& request);
  void accept(Request& request);
  void accept(Receive& receive);

  void book(const ibv_wc& wc);
  // The test has stopped the QP on purpose.
  void note_stop() { stopped_ = true; }
  // Call it just before the modify.
  void note_move_to_error();
  void note_fatal_event() { had_fatal_event_ = true; }
  void note_last_wqe_event() { had_last_wqe_event_ = true; }
  // RESET or destroy: whatever is open must never be heard of again.
  void close();

  // No signaled request is open among the first that many to go on the wire.
  void expect_reported(uint64_t finished) const;
  // The machine stands still, and nothing is left to poll.
  void expect_nothing_due() const;
  // The same after a move to ERR and a marker on each queue.
  void expect_drained() const;

  size_t open_sends() const { return sends_.size() - ended_sends_; }
  size_t open_receives() const { return receives_.size() - ended_receives_; }
  bool closed() const { return closed_; }
  bool saw_failure() const { return send_side_.failed || receive_side_.failed; }
  bool is_running() const { return !closed_ && terms_.ask_adapter().state == sim::QpState::kRts; }

 private:
  struct Side {
    bool failed = false;  // it has reported something other than success
    bool flushed = false;
    bool had_error = false;
  };

  void book_send(const ibv_wc& wc);
  void end_send(Request& request, ibv_wc_status status);
  void check_success(const Request& request);
  void check_first_failure(size_t index);
  bool may_fail(const Request& request, ibv_wc_status status) const;
  void check_failure(Side& side, const ibv_wc& wc);

  void book_receive(const ibv_wc& wc);
  void book_shared_receive(const ibv_wc& wc);
  void book_message(const Receive& receive, const ibv_wc& wc);
  Request& find_message(const Receive& receive, const ibv_wc& wc);
  bool is_arrival_of(const Request& message, const Receive& receive, const ibv_wc& wc) const;
  bool may_fail(const Receive& receive, ibv_wc_status status) const;
  bool rejects(const Receive& receive, const Request& message, ibv_wc_status status) const;
  void reconcile(size_t index) const;
  bool may_withhold_messages() const;

  bool reliable() const { return terms_.type == IBV_QPT_RC; }
  uint32_t header_bytes() const { return terms_.type == IBV_QPT_UD ? kGrhBytes : 0; }

  Terms terms_;
  const Reports& reports_;
  Arena& arena_;
  Journal& journal_;
  Ledger* peer_ = nullptr;
  std::vector<Request*> sends_;
  std::vector<Request*> messages_;  // the sends that take a receive
  std::vector<Receive*> receives_;
  size_t ended_sends_ = 0;
  size_t ended_receives_ = 0;
  size_t next_message_ = 0;              // of the peer's
  uint64_t finished_before_modify_ = 0;  // transfers that the provider could still ask about
  Side send_side_;
  Side receive_side_;
  bool stopped_ = false;
  bool had_fatal_event_ = false;
  bool had_last_wqe_event_ = false;
  bool closed_ = false;
};

}  // namespace mana::test::fault
