// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/qp.h"

#include <utility>

#include "tests/support/settings.h"

namespace mana::test {
namespace {

uint8_t gid_index_of(const Path& path) {
  return path.gid_index.value_or(numeric_setting("MANA_TEST_GID_INDEX", 0, UINT8_MAX));
}

}  // namespace

ibv_ah_attr route_to(const ibv_gid& gid, const Path& path) {
  return tools::address_vector(gid, {.port = path.port, .gid_index = gid_index_of(path)});
}

Transition to_rtr(const Address& peer, const Path& path, ibv_qp_type type) {
  return tools::to_rtr(route_to(peer.gid, path), peer.qp_num, path, type);
}

ibv_qp_init_attr_ex init_attributes(ibv_pd* pd, ibv_cq* send_cq, ibv_cq* recv_cq,
                                    const QpOptions& options) {
  ibv_qp_init_attr_ex attr{.send_cq = send_cq,
                           .recv_cq = recv_cq,
                           .srq = options.srq,
                           .cap = {options.send_depth, options.recv_depth, options.send_sges,
                                   options.recv_sges, options.inline_bytes},
                           .qp_type = options.type,
                           .sq_sig_all = options.signal_all,
                           .comp_mask = IBV_QP_INIT_ATTR_PD,
                           .pd = pd,
                           .send_ops_flags = options.send_ops};
  if (options.send_ops) attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  return attr;
}

// With nothing but a PD in the mask, ibv_create_qp_ex is ibv_create_qp.
QpHandle try_create_qp(ibv_qp_init_attr_ex& attr) {
  return QpHandle(ibv_create_qp_ex(attr.pd->context, &attr));
}

Qp::Qp(const Device& device, ibv_pd* pd, ibv_cq* send_cq, ibv_cq* recv_cq, const QpOptions& options)
    : device_(&device) {
  ibv_qp_init_attr_ex attr = init_attributes(pd, send_cq, recv_cq, options);
  qp_ = try_create_qp(attr);
  number_ = checked(get(), "ibv_create_qp")->qp_num;
  granted_ = attr.cap;
}

Address Qp::address(const Path& path) const {
  return {device_->gid(path.port, gid_index_of(path)), number_};
}

ibv_qp_attr Qp::query() const {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init_attr{};
  check(ibv_query_qp(get(), &attr, IBV_QP_STATE | IBV_QP_CAP, &init_attr), "ibv_query_qp");
  return attr;
}

int Qp::try_modify(Transition transition) const {
  return ibv_modify_qp(get(), &transition.attr, transition.mask);
}

void Qp::modify(const Transition& transition) const {
  check(try_modify(transition), "ibv_modify_qp");
}

void Qp::connect_to(const Address& peer, const Path& path) const {
  if (qp_->state != IBV_QPS_INIT) modify(to_init(path, qp_->qp_type));
  modify(to_rtr(peer, path, qp_->qp_type));
  modify(to_rts(path, qp_->qp_type));
}

int Qp::try_post(Send request) const {
  return post_chain<Send>(get(), {&request, 1}, ibv_post_send).error;
}

int Qp::try_post(Recv request) const {
  return post_chain<Recv>(get(), {&request, 1}, ibv_post_recv).error;
}

Posted Qp::try_post(std::vector<Send> chain) const {
  return post_chain<Send>(get(), chain, ibv_post_send);
}

Posted Qp::try_post(std::vector<Recv> chain) const {
  return post_chain<Recv>(get(), chain, ibv_post_recv);
}

void Qp::post(Send request) const {
  check(try_post(std::move(request)), "ibv_post_send");
}

void Qp::post(Recv request) const {
  check(try_post(std::move(request)), "ibv_post_recv");
}

void Qp::post(std::vector<Send> chain) const {
  check(try_post(std::move(chain)).error, "ibv_post_send");
}

void Qp::post(std::vector<Recv> chain) const {
  check(try_post(std::move(chain)).error, "ibv_post_recv");
}

void connect(const Qp& a, const Qp& b, const Path& path) {
  a.connect_to(b.address(path), path);
  b.connect_to(a.address(path), path);
}

}  // namespace mana::test
