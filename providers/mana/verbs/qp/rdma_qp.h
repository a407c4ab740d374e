// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// RC, UC and UD queue pairs: their lifetime and their state.
#pragma once

#include "providers/mana/datapath/post/send_batch.h"
#include "providers/mana/soft/datagram_levels.h"
#include "providers/mana/verbs/qp/qp.h"
#include "providers/mana/verbs/qp/qp_storage.h"
#include "providers/mana/verbs/srq/srq.h"

namespace mana {

class RdmaQp : public Qp, public Link<RdmaQp> {
 public:
  static RdmaQp& of(ibv_qp* qp) { return static_cast<RdmaQp&>(Qp::of(qp)); }
  static RdmaQp& of(ibv_qp_ex* qp) { return static_cast<RdmaQp&>(*qp); }

  RdmaQp(const ibv_qp_init_attr_ex& attr, const QpPlan& plan);

  int open(const ibv_qp_init_attr_ex& attr);
  int close();
  int modify(const ibv_qp_attr& attr, int attr_mask);
  void query(ibv_qp_attr& attr, ibv_qp_init_attr& init_attr);

  // For asynchronous events.
  void handle_fatal_event();
  void handle_device_removal();

  Format format() const { return plan_.format; }
  SendQueue& send_queue() { return queues_->send; }
  RecvQueue& recv_queue() { return queues_->recv; }
  SendBatch& batch() { return batch_; }

 private:
  int create_in_kernel(const ibv_qp_init_attr_ex& attr, QueueIds& ids);
  void start_data_path(const QueueIds& ids);
  int mtu_of_port(ibv_mtu& mtu);
  void handle_error_cqe();
  void enter(ibv_qp_state to);

  // These need the mutex.
  ibv_qp_state state() const { return attributes_.qp_state; }
  int set_state_in_kernel(ibv_qp_state to);
  bool fatal_event_is_current();
  void follow_failure();

  std::optional<QueuePair> queues_;
  SendBatch batch_;

  const QpPlan plan_;
  Use<Pd> pd_;
  Cq::Membership send_cq_;
  Cq::Membership recv_cq_;
  std::optional<datagram::ServiceLevels> levels_;
  QpStorage storage_;
  soft::Event last_wqe_event_;
  std::optional<Srq::Membership> srq_;

  kernel::Mutex mutex_;  // orders state changes, and guards the rest
  ibv_qp_attr attributes_{};
  bool fatal_ = false;    // an event said that the QP has failed
  bool closing_ = false;  // its handle may be another QP's already
  bool asked_for_report_ = false;
  std::optional<uint64_t> reset_mark_;  // of the latest reset; see Context::mark_events()
};

}  // namespace mana
