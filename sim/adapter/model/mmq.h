// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "sim/adapter/model/timer.h"
#include "sim/adapter/model/work_queue.h"

namespace mana::sim {

class Qp;

// The memory-management queue. Only fences order it against the send queue.
class Mmq {
 public:
  explicit Mmq(Qp& qp);

  void execute();
  void stop() { delay_.stop(); }

  WorkQueue& queue() { return queue_; }
  Fsn next_fsn() const { return next_fsn_; }

 private:
  bool must_wait(WqeView wqe);
  MaybeFault perform(WqeView wqe);
  MaybeFault fast_register(uint32_t key, const Sge& page_table);

  Qp& qp_;
  WorkQueue queue_;
  Fsn next_fsn_{1};
  Timer delay_;
  bool delay_served_ = false;
};

}  // namespace mana::sim
