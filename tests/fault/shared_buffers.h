// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A seed's SRQ, and the account of its buffers. They are never lent to the adapter.
#pragma once

#include <deque>

#include "tests/fault/journal.h"
#include "tests/fault/planner.h"
#include "tests/support/srq.h"

namespace mana::test::fault {

class SharedBuffers {
 public:
  // The shape gives the SRQ's depth and SGE count, and the size of a sound buffer.
  SharedBuffers(const Planner::Setting& setting, uint32_t longest_message_bytes, Journal& journal);

  ibv_srq* get() const { return srq_; }
  uint32_t buffer_bytes() const { return buffer_bytes_; }
  void stop_flaws() { planner_.stop_flaws(); }

  // Posts until the SRQ is full, and returns how many it accepted.
  size_t post(size_t most);
  // The buffer that this completion names, which must be the oldest.
  Receive& take(const ibv_wc& wc);

  // A buffer that fails is taken at once. It is reported only when its QP has stopped, and never if
  // that QP is reset first. So these are all that can be told from outside.
  bool surely_has_one() const;
  bool one_may_have_failed() const;

 private:
  bool can_fail(const Receive& buffer) const;
  void pass_over_oldest();

  Planner planner_;
  Journal& journal_;
  uint32_t buffer_bytes_;
  uint32_t longest_message_bytes_;
  std::deque<Receive> buffers_;  // the last one has not been accepted yet
  std::deque<Receive*> open_;
  std::vector<Receive*> failed_;  // passed over, and not reported
  Srq srq_;
};

}  // namespace mana::test::fault
