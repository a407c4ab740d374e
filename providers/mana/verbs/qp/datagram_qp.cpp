// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/qp/datagram_qp.h"

#include "providers/mana/kernel/commands.h"
#include "providers/mana/soft/thread.h"
#include "providers/mana/verbs/qp/transitions.h"

namespace mana {

DatagramQp::DatagramQp(const ibv_qp_init_attr_ex& attr, const QpPlan& plan)
    : Qp{},
      plan_(plan),
      pd_(&Pd::of(attr.pd)),
      send_cq_(&Cq::of(attr.send_cq)),
      recv_cq_(&Cq::of(attr.recv_cq)),
      queues_({pd_->context, pd_->kernel_pd().regions, send_cq_->queue(), recv_cq_->queue(),
               plan.cap, plan.signal_all},
              socket_) {
  qp_base = {.context = pd_->context,
             .qp_context = attr.qp_context,
             .pd = attr.pd,
             .send_cq = attr.send_cq,
             .recv_cq = attr.recv_cq,
             .state = IBV_QPS_RESET,
             .qp_type = IBV_QPT_UD,
             .mutex = PTHREAD_MUTEX_INITIALIZER,
             .cond = PTHREAD_COND_INITIALIZER};
}

int DatagramQp::open(bool builders) {
  using datagram::kFirstPort, datagram::kPorts;
  ibv_context* context = qp_base.context;
  if (!queues_.allocated() || (builders && !batch_.emplace(queues_, plan_.cap).allocated())) {
    return refuse(context, ENOMEM, "no memory for the QP's queues");
  }
  const int error = socket_.open(plan_.cap.max_send_wr, plan_.cap.max_recv_wr);
  if (error == EADDRINUSE) {
    return refuse(context, ENOMEM, "a UD QP needs one of the UDP ports %u to %u, and all are taken",
                  kFirstPort, kFirstPort + kPorts - 1);
  }
  if (error) return checked(context, error, "open the QP's UDP socket");
  qp_base.qp_num = socket_.qp_num();
  offer_posting();

  const auto read = [](void* queues) { static_cast<datagram::Queues*>(queues)->read_socket(); };
  if (const int refusal = soft::watch(socket_.fd(), read, &queues_)) {
    return checked(context, refusal, "watch the QP's UDP socket");
  }
  Context& device = Context::of(context);
  const Guard guard(device.qps_mutex);
  device.datagram_qps.push_back(*this);
  return 0;
}

// The QP wakes its CQs through the adapter, and Linux warns about an event for a CQ that it has
// begun to destroy. Any command to firmware lets the event arrive first, as destroying one of the
// adapter's QPs does.
void DatagramQp::await_wake_ups() const {
  if (!qp_base.send_cq->channel && !qp_base.recv_cq->channel) return;
  if (ibv_pd* pd = alloc_pd(qp_base.context)) dealloc_pd(pd);
}

int DatagramQp::close() {
  soft::unwatch(socket_.fd());
  await_wake_ups();
  const Guard guard(Context::of(qp_base.context).qps_mutex);
  List<DatagramQp>::remove(*this);
  return 0;
}

int DatagramQp::modify(const ibv_qp_attr& attr, int attr_mask) {
  const Guard guard(mutex_);
  ibv_qp_attr changed = attributes_;
  changed.qp_state = queues_.state();
  if (const int error = check_modify(qp_base, changed.qp_state, attr, attr_mask)) return error;
  record_attributes(changed, attr, attr_mask);
  if (attr_mask & IBV_QP_PORT) {
    ibv_port_attr port{};
    if (const int error = kernel::query_port(*qp_base.context, changed.port_num, port)) {
      return checked(qp_base.context, error, "query the port");
    }
    changed.path_mtu = std::min(port.active_mtu, IBV_MTU_4096);
  }

  if (changed.qp_state == IBV_QPS_RESET) {
    attributes_ = {};
    queues_.reset();
  } else {
    attributes_ = changed;
    queues_.change({.qkey = changed.qkey,
                    .mtu_bytes = uint16_t(128u << changed.path_mtu),
                    .port = changed.port_num,
                    .state = uint8_t(changed.qp_state)});
  }
  return 0;
}

void DatagramQp::query(ibv_qp_attr& attr, ibv_qp_init_attr& init_attr) {
  const Guard guard(mutex_);
  attr = attributes_;
  attr.qp_state = queues_.state();
  plan_.describe(qp_base, attr, init_attr);
}

}  // namespace mana
