// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A UD queue pair in software, which the kernel knows nothing of: its lifetime and its state.
#pragma once

#include "providers/mana/soft/datagram_batch.h"
#include "providers/mana/verbs/qp/qp.h"
#include "providers/mana/verbs/qp/qp_plan.h"

namespace mana {

class DatagramQp : public Qp, public Link<DatagramQp> {
 public:
  static bool is(ibv_qp* qp);
  static DatagramQp& of(ibv_qp* qp) { return static_cast<DatagramQp&>(Qp::of(qp)); }

  DatagramQp(const ibv_qp_init_attr_ex& attr, const QpPlan& plan);

  int open(bool builders);
  int close();
  int modify(const ibv_qp_attr& attr, int attr_mask);
  void query(ibv_qp_attr& attr, ibv_qp_init_attr& init_attr);

  datagram::Queues& queues() { return queues_; }
  datagram::Batch& batch() { return *batch_; }

 private:
  void offer_posting();
  void await_wake_ups() const;

  const QpPlan plan_;
  Use<Pd> pd_;
  Use<Cq> send_cq_;
  Use<Cq> recv_cq_;
  datagram::Socket socket_;
  datagram::Queues queues_;
  std::optional<datagram::Batch> batch_;

  kernel::Mutex mutex_;       // orders state changes, and guards the rest
  ibv_qp_attr attributes_{};  // but for the state, which the queues keep
};

}  // namespace mana
