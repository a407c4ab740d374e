// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// One end of a link: a QP, through all its connections, resets and replacements.
#pragma once

#include <deque>
#include <optional>

#include "tests/fault/ledger.h"
#include "tests/fault/planner.h"
#include "tests/fault/poller.h"
#include "tests/rig/rig.h"

namespace mana::test::fault {

// What all ends of a seed share.
struct World {
  const Scenario& scenario;
  Random& random;
  Journal& journal;
  Arena& arena;
  ReportsByQp& reports;
  Rig& rig;
  const Device& device;
  SharedBuffers* shared;  // null in a seed without an SRQ
};

class End {
 public:
  End(const World& world, const EndShape& shape, const Domain& domain, Poller& send_cq,
      Poller& recv_cq);

  // Both must be in RESET, with none of their old packets left on the wire.
  static void connect(End& a, End& b);

  // Posts up to that many of the drafts, and says how many were accepted.
  size_t post_drafts(size_t most);
  // The same with a malformed request among them, or in a batch that is aborted.
  void post_in_vain(size_t most);
  void post_receives(size_t count);

  void move_to_error();
  void inject_fatal();
  void reset();
  // Destroys the QP and creates another, in RESET.
  void replace();

  void book(const Poller& from, const ibv_wc& wc);
  sim::QpStatus ask_adapter() const;
  uint32_t number() const { return qp_->number(); }
  ibv_qp_state state() const { return qp_->state(); }
  const EndShape& shape() const { return shape_; }
  // Of the latest connection.
  Ledger& ledger() { return lives_.back().ledger; }
  Planner& planner() { return lives_.back().planner; }

 private:
  struct Life {
    Ledger ledger;
    Planner planner;
    std::deque<Receive> receives;
  };

  SharedBuffers* shared() const { return shape_.uses_srq ? world_.shared : nullptr; }
  void create_qp();
  void begin_life(const Path& path);
  void connect_to(End& peer, const Path& outward, const Path& inward);
  void end_life();
  std::vector<Request*> first_drafts(size_t most);
  Posted post(std::span<Request* const> requests, bool as_batch);
  void expect_full(std::span<Request* const> requests, bool as_batch, Posted posted);
  bool draws_batch() { return shape_.qp.send_ops != 0 && !world_.random.one_in(3); }

  World world_;
  const EndShape& shape_;
  const Domain& domain_;
  Poller& send_cq_;
  Poller& recv_cq_;
  Owned<ibv_ah, ibv_destroy_ah> ah_;
  std::deque<Life> lives_;
  std::optional<Qp> qp_;  // goes before the FMRs that it may be using
};

}  // namespace mana::test::fault
