// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How an RDMA QP changes state: by ibv_modify_qp, or by following the adapter into ERR.
#include "providers/mana/datapath/base/c_enum.h"
#include "providers/mana/verbs/qp/rdma_qp.h"
#include "providers/mana/verbs/qp/transitions.h"

namespace mana {
namespace {

constexpr uint8_t kShortestRnrTimer = 1;  // 10 microseconds

}  // namespace

int RdmaQp::modify(const ibv_qp_attr& attr, int attr_mask) {
  const Guard guard(mutex_);
  const bool resets = (attr_mask & IBV_QP_STATE) && integer_of(attr.qp_state) == IBV_QPS_RESET;
  if (!resets) follow_failure();
  const ibv_qp_state from = state();
  if (const int error = check_modify(qp_base, from, attr, attr_mask)) return error;

  ibv_qp_attr changed = attributes_;
  record_attributes(changed, attr, attr_mask);
  if (plan_.datagram() && (attr_mask & IBV_QP_SQ_PSN)) {
    if (const int error = mtu_of_port(changed.path_mtu)) return error;
  }
  // Some firmware does not say how far a QP had come when it was stopped. The CQ has room for one
  // such report, so a modify that failed does not ask for another.
  if (changed.qp_state == IBV_QPS_ERR && !std::exchange(asked_for_report_, true)) {
    send_queue().tracker().ask_for_report();
  }
  ibv_qp_attr request = attr;
  if (srq_ && (attr_mask & IBV_QP_MIN_RNR_TIMER)) {
    // A burst beyond the staging meets RNR although the SRQ has buffers, and must not wait long.
    request.min_rnr_timer = changed.min_rnr_timer = kShortestRnrTimer;
  }

  // Staging that has been posted cannot be recalled, so it is held back until the QP is in RTR.
  const bool stages = srq_ && from == IBV_QPS_INIT && changed.qp_state == IBV_QPS_RTR;
  const bool holds_refills = stages || (srq_ && resets);
  if (holds_refills) srq_->hold_doorbells(true);
  int error = stages ? srq_->prepare() : 0;
  if (error == 0) {
    error =
        checked(qp_base.context, kernel::modify_qp(qp_base, request, attr_mask), "modify the QP");
  }
  if (error && stages) srq_->release();
  if (error == 0) {
    attributes_ = changed;
    send_queue().set_qkey(changed.qkey);
    if (state() != from) enter(state());
  }
  if (holds_refills) srq_->hold_doorbells(false);
  return error;
}

int RdmaQp::mtu_of_port(ibv_mtu& mtu) {
  ibv_port_attr port{};
  const int error = kernel::query_port(*qp_base.context, attributes_.port_num, port);
  mtu = port.active_mtu;
  return checked(qp_base.context, error, "query the port");
}

// The adapter is in this state already.
void RdmaQp::enter(ibv_qp_state to) {
  attributes_.qp_state = to;
  switch (to) {
    case IBV_QPS_RESET:
      if (srq_) srq_->stop_waiting();
      queues_->reset();
      if (srq_) srq_->release();
      attributes_ = {};
      fatal_ = asked_for_report_ = false;
      reset_mark_ = Context::of(qp_base.context).mark_events();
      break;
    case IBV_QPS_INIT:
      recv_queue().open();
      break;
    case IBV_QPS_RTS:
      send_queue().open(gdma::Psn(attributes_.sq_psn), 128u << attributes_.path_mtu);
      break;
    case IBV_QPS_ERR:
      if (srq_) srq_->stop_waiting();
      queues_->fail(kernel::fence_all_threads);
      if (srq_) {
        Context::of(qp_base.context)
            .events()
            .raise(IBV_EVENT_QP_LAST_WQE_REACHED, qp_base, last_wqe_event_);
      }
      break;
    default:
      break;
  }
}

int RdmaQp::set_state_in_kernel(ibv_qp_state to) {
  ibv_qp_attr attr{.qp_state = to};
  return kernel::modify_qp(qp_base, attr, IBV_QP_STATE);
}

// The adapter has stopped the QP by itself, so the flush goes ahead even if the command fails.
void RdmaQp::follow_failure() {
  if (closing_ || state() == IBV_QPS_ERR || !(fatal_ || queues_->saw_error())) return;
  checked(qp_base.context, set_state_in_kernel(IBV_QPS_ERR), "move the failed QP to ERR");
  enter(IBV_QPS_ERR);
}

// The poller may be inside a post batch, for which the mutex's holder is waiting.
void RdmaQp::handle_error_cqe() {
  if (!mutex_.try_lock()) return;
  follow_failure();
  mutex_.unlock();
}

// The event waits in a queue, and may be read after the QP has been reset and connected anew. A QP
// cannot fail before RTR. In RTS the firmware can tell, since it lets only a healthy QP stay there.
// In RTR nothing can, so the event counts unless it may have been waiting since before the reset.
bool RdmaQp::fatal_event_is_current() {
  if (state() == IBV_QPS_RESET) return false;
  if (!reset_mark_) return true;
  if (state() == IBV_QPS_RTS) return closing_ || set_state_in_kernel(IBV_QPS_RTS) != 0;
  return state() == IBV_QPS_RTR && !Context::of(qp_base.context).events_may_predate(*reset_mark_);
}

void RdmaQp::handle_fatal_event() {
  const Guard guard(mutex_);
  fatal_ = fatal_ || fatal_event_is_current();
  follow_failure();
}

void RdmaQp::handle_device_removal() {
  const Guard guard(mutex_);
  fatal_ = state() != IBV_QPS_RESET;
  follow_failure();
}

void RdmaQp::query(ibv_qp_attr& attr, ibv_qp_init_attr& init_attr) {
  const Guard guard(mutex_);
  follow_failure();
  attr = attributes_;
  plan_.describe(qp_base, attr, init_attr);
}

}  // namespace mana
