// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// How an RDMA QP is created and destroyed.
#include "providers/mana/verbs/qp/rdma_qp.h"

#include <sched.h>

namespace mana {

RdmaQp::RdmaQp(const ibv_qp_init_attr_ex& attr, const QpPlan& plan)
    : Qp{}, plan_(plan), pd_(&Pd::of(attr.pd)), send_cq_(attr.send_cq), recv_cq_(attr.recv_cq) {}

int RdmaQp::open(const ibv_qp_init_attr_ex& attr) {
  QueueIds ids{};
  if (const int error = storage_.allocate(*pd_, plan_)) return error;
  // Receives usually need more room, and the sends of a shared CQ then join them in their ring.
  if (const int error = recv_cq_.join(Tracker::kRecv, plan_.recv_load())) return error;
  if (const int error = send_cq_.join(Tracker::kSend, plan_.send_load())) return error;
  if (const int error = create_in_kernel(attr, ids)) return error;

  start_data_path(ids);
  if (attr.srq) {
    srq_.emplace(attr.srq, *pd_, recv_queue(), recv_cq_.queue().notifier(), plan_.cap.max_recv_wr);
  }
  send_cq_.queue().attach(send_queue().tracker());
  recv_cq_.queue().attach(recv_queue().tracker());
  Context& device = Context::of(qp_base.context);
  const Guard guard(device.qps_mutex);
  device.qps.push_back(*this);
  return 0;
}

int RdmaQp::create_in_kernel(const ibv_qp_init_attr_ex& attr, QueueIds& ids) {
  // libibverbs reads only the handles, and each side names its own ring of the CQ.
  ibv_cq send_ring{.context = pd_->context, .handle = send_cq_.ring_handle()};
  ibv_cq recv_ring{.context = pd_->context, .handle = recv_cq_.ring_handle()};
  ibv_qp_init_attr request{.qp_context = attr.qp_context,
                           .send_cq = &send_ring,
                           .recv_cq = &recv_ring,
                           .cap = plan_.cap,
                           .qp_type = attr.qp_type,
                           .sq_sig_all = attr.sq_sig_all};
  request.cap.max_inline_data = 0;  // the adapter never sees any
  // A UD QP may be deeper than firmware allows. Its doorbells carry no count of requests, so the
  // adapter can go only by the size of its rings.
  const uint32_t max_depth = Context::of(pd_->context).abilities().max_depth;
  request.cap.max_send_wr = std::min(request.cap.max_send_wr, max_depth);
  request.cap.max_recv_wr = std::min(request.cap.max_recv_wr, max_depth);
  const int error = storage_.create_in_kernel(*pd_, qp_base, request, plan_.format, ids);
  qp_base.send_cq = attr.send_cq;
  qp_base.recv_cq = attr.recv_cq;
  qp_base.srq = attr.srq;
  return checked(pd_->context, error, "create the QP");
}

void RdmaQp::start_data_path(const QueueIds& ids) {
  const Context& device = Context::of(qp_base.context);
  Pd& kernel_pd = pd_->kernel_pd();
  const FmrKeys* fmr_keys = plan_.holds_fmrs ? kernel_pd.fmr_keys() : nullptr;
  const bool shared = !pd_->single_threaded();
  const auto sq = [](uint32_t id) { return id ? QueueName::sq(id) : QueueName::none(); };
  const auto rq = [](uint32_t id) { return id ? QueueName::rq(id) : QueueName::none(); };
  const FailureHandler on_failure{[](void* qp) { static_cast<RdmaQp*>(qp)->handle_error_cqe(); },
                                  this};
  const auto side = [&](const Tracker::Queues& queues) {
    return Tracker::Config{qp_base.qp_num, queues, on_failure, plan_.datagram()};
  };

  const SendQueue::Config send{
      .tracker = {side({rq(ids.requester_rq), sq(ids.requester_sq), sq(ids.mmq)}),
                  device.doorbell(), storage_.send_records(), storage_.mm_records(),
                  storage_.rollback()},
      .format = plan_.format,
      .ring = {storage_.send_ring(), ids.requester_sq},
      .reads = {{storage_.read_ring(), ids.requester_rq}, plan_.max_read_sges},
      .mmq = {.ring = {storage_.mm_ring(), ids.mmq}, .domain = &kernel_pd, .fmr_keys = fmr_keys},
      .slots = storage_.slots(plan_),
      .depth = plan_.cap.max_send_wr,
      .max_sges = plan_.cap.max_send_sge,
      .max_message_bytes = device.abilities().max_message_bytes,
      .signal_all = plan_.signal_all,
      .takes_invalidations = plan_.takes_invalidations,
      .notifier = send_cq_.queue().notifier(),
      .shared = shared};
  const RecvQueue::Config recv{.tracker = {side({rq(ids.responder_rq), sq(ids.responder_sq)}),
                                           storage_.recv_records(), fmr_keys},
                               .ring = {storage_.recv_ring(), ids.responder_rq},
                               .depth = plan_.cap.max_recv_wr,
                               .max_sges = plan_.cap.max_recv_sge,
                               .doorbell = device.doorbell(),
                               .notifier = recv_cq_.queue().notifier(),
                               .shared = shared};
  queues_.emplace(send, send_cq_.queue(), recv, recv_cq_.queue());
  if (plan_.datagram() && device.soft_verbs()) {
    levels_.emplace(recv_queue().tracker(), recv.ring, kernel_pd.regions);
  }
}

// The QP is not reset first, since a destroy that fails must change nothing. Destroying waits for
// the application to acknowledge its events, so no lock is held across it.
int RdmaQp::close() {
  const auto set_closing = [&](bool closing) {
    const Guard guard(mutex_);
    closing_ = closing;
    queues_->hold_doorbells(closing);
    if (srq_) srq_->hold_doorbells(closing);
    if (!closing) follow_failure();
  };
  set_closing(true);
  if (const int error = destroy_in_kernel(qp_base, "destroy the QP", &last_wqe_event_)) {
    set_closing(false);
    return error;
  }

  {
    const Guard guard(Context::of(qp_base.context).qps_mutex);
    List<RdmaQp>::remove(*this);
  }
  if (srq_) srq_->stop_waiting();
  send_cq_.queue().detach(send_queue().tracker());
  recv_cq_.queue().detach(recv_queue().tracker());
  while (queues_->pinned()) sched_yield();
  return 0;
}

}  // namespace mana
