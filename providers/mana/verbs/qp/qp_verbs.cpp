// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/qp/qp_verbs.h"

#include "providers/mana/datapath/base/c_enum.h"
#include "providers/mana/verbs/qp/datagram_qp.h"
#include "providers/mana/verbs/qp/ethernet.h"
#include "providers/mana/verbs/qp/posting.h"

namespace mana {
namespace {

Qp* create_rdma_qp(ibv_context* context, ibv_qp_init_attr_ex& attr) {
  QpPlan plan{};
  if (const int error = plan.make(attr)) {
    errno = error;
    return nullptr;
  }
  const bool builders = attr.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  Qp* qp = nullptr;
  if (plan.over_udp) {
    qp = create<DatagramQp>(
        context, [&](DatagramQp& made) { return made.open(builders); }, attr, plan);
  } else {
    qp = create<RdmaQp>(
        context, [&](RdmaQp& made) { return made.open(attr); }, attr, plan);
    if (qp) offer_posting(RdmaQp::of(qp), builders);
  }
  if (qp) attr.cap = plan.granted();
  return qp;
}

template <class Action>
auto with_rdma_qp(ibv_qp* qp, Action action) {
  return DatagramQp::is(qp) ? action(DatagramQp::of(qp)) : action(RdmaQp::of(qp));
}

int refuse_states(ibv_qp* qp) {
  return refuse(qp->context, EOPNOTSUPP, "a raw QP has no states");
}

}  // namespace

ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr) {
  if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd || attr->pd->context != context) {
    const bool xrc = attr->comp_mask & IBV_QP_INIT_ATTR_XRCD;
    errno = refuse(context, xrc ? EOPNOTSUPP : EINVAL, "a QP needs a PD of its context");
    return nullptr;
  }
  Qp* qp = integer_of(attr->qp_type) == IBV_QPT_RAW_PACKET
               ? create<EthernetQp>(
                     context, [&](EthernetQp& made) { return made.open(*attr); }, *attr)
               : create_rdma_qp(context, *attr);
  return qp ? qp->verbs() : nullptr;
}

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) {
  // The extended attributes begin with the plain ones.
  ibv_qp_init_attr_ex extended{};
  std::memcpy(&extended, attr, offsetof(ibv_qp_init_attr_ex, comp_mask));
  extended.comp_mask = IBV_QP_INIT_ATTR_PD;
  extended.pd = pd;
  ibv_qp* qp = create_qp_ex(pd->context, &extended);
  attr->cap = extended.cap;
  return qp;
}

int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) {
  if (Qp::of(qp).ethernet()) return refuse_states(qp);
  return with_rdma_qp(qp, [&](auto& object) { return object.modify(*attr, mask); });
}

int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*mask*/, ibv_qp_init_attr* init_attr) {
  if (Qp::of(qp).ethernet()) return refuse_states(qp);
  with_rdma_qp(qp, [&](auto& object) { object.query(*attr, *init_attr); });
  return 0;
}

int destroy_qp(ibv_qp* qp) {
  const auto destroy = [](auto& object) { return dispose_unless(object.close(), object); };
  return Qp::of(qp).ethernet() ? destroy(EthernetQp::of(qp)) : with_rdma_qp(qp, destroy);
}

int post_send(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  return Qp::of(qp).post_send(qp, wr, bad_wr);
}

int post_recv(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  return Qp::of(qp).post_recv(qp, wr, bad_wr);
}

// libibverbs keeps the QP alive until the application acknowledges its event.
void follow_event(ibv_context* context, ibv_async_event* event) {
  Context& device = Context::of(context);
  if (event->event_type == IBV_EVENT_QP_FATAL && !Qp::of(event->element.qp).ethernet()) {
    RdmaQp::of(event->element.qp).handle_fatal_event();
  } else if (event->event_type == IBV_EVENT_DEVICE_FATAL) {
    const Guard guard(device.qps_mutex);
    for (RdmaQp& qp : device.qps) qp.handle_device_removal();
    for (DatagramQp& qp : device.datagram_qps) qp.queues().fail();
  }
  device.note_event_read();
}

}  // namespace mana
