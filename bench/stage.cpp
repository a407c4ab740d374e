// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "bench/stage.h"

#include <stdexcept>

#include "bench/manadv_calls.h"
#include "gdma/serial.h"
#include "gdma/wqe.h"

namespace mana::bench {
namespace {

test::RigOptions rig_options(Variant variant, const Shape& shape, test::Doorbells doorbells) {
  const bool extended = variant == Variant::kExtended;
  return {.profile = shape.fast_registration ? sim::Profile::kProposed
                     : extended              ? sim::Profile::kExtended
                                             : sim::Profile::kLegacy,
          .doorbells = doorbells,
          .extended_format = extended,
          .trace = true};
}

ibv_pd* alloc_pd(ibv_context* context, const Shape& shape) {
  const auto alloc = shape.fast_registration ? MANADV_CALL(manadv_alloc_fmr_pd) : ibv_alloc_pd;
  return test::checked(alloc(context), "allocating a PD");
}

ibv_td* alloc_thread_domain(ibv_context* context, Variant variant) {
  if (variant != Variant::kThreadDomain) return nullptr;
  ibv_td_init_attr attr{};
  return test::checked(ibv_alloc_td(context, &attr), "ibv_alloc_td");
}

ibv_pd* alloc_parent_domain(ibv_pd* pd, ibv_td* thread_domain) {
  if (!thread_domain) return nullptr;
  ibv_parent_domain_init_attr attr{.pd = pd, .td = thread_domain};
  return test::checked(ibv_alloc_parent_domain(pd->context, &attr), "ibv_alloc_parent_domain");
}

ibv_cq* create_cq(ibv_context* context, ibv_pd* parent_domain, uint32_t depth) {
  if (!parent_domain) return ibv_create_cq(context, static_cast<int>(depth), nullptr, nullptr, 0);
  ibv_cq_init_attr_ex attr{.cqe = depth,
                           .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD,
                           .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
                           .parent_domain = parent_domain};
  return ibv_cq_ex_to_cq(ibv_create_cq_ex(context, &attr));
}

}  // namespace

void fail(const char* what) {
  throw std::runtime_error(what);
}

Stage::Stage(Variant variant, const Shape& shape, test::Doorbells doorbells)
    : variant_(variant),
      shape_(shape),
      rig_(rig_options(variant, shape, doorbells)),
      device_(rig_.open()),
      pd_(alloc_pd(device_.context(), shape)),
      thread_domain_(alloc_thread_domain(device_.context(), variant), ibv_dealloc_td),
      parent_domain_(alloc_parent_domain(pd(), thread_domain_.get())),
      cq_(device_, create_cq(device_.context(), parent_domain_.get(), shape.cq_depth)),
      cq_ring_(test::newest_cq_ring(rig_)),
      buffer_(pd(), kBufferPages * test::kPageBytes) {
  for (uint32_t i = 0; i < shape.qps; ++i) add_lane();
}

void Stage::add_lane() {
  test::QpOptions options{.send_depth = shape_.queue_depth,
                          .recv_depth = shape_.queue_depth,
                          .send_sges = shape_.send_sges,
                          .recv_sges = 1,
                          .inline_bytes = shape_.inline_bytes};
  if (parent_domain_) {
    options.send_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
  }
  const test::Qp& qp =
      qps_.emplace_back(device_, parent_domain_ ? parent_domain_.get() : pd(), cq_, cq_, options);
  const test::QpRings& rings = rings_.emplace_back(test::newest_qp_rings(rig_));
  if ((variant_ == Variant::kExtended) != (rings.mmq.base != nullptr))
    fail("the provider chose the other WQE format");

  qp.connect_to(qp.address(), {.psn = 1});
  lanes_.push_back({.qp = qp,
                    .qp_ex = parent_domain_ ? ibv_qp_to_qp_ex(qp) : nullptr,
                    .progress_trailer = rings.read.name.trailer(),
                    .message_trailer = rings.recv.name.trailer()});
}

void Stage::remove_lanes() {
  lanes_.clear();
  rings_.clear();
  qps_.clear();
}

uint32_t Stage::send_wqe_bytes() const {
  return variant_ == Variant::kExtended ? gdma::fixed_wqe_bytes(shape_.send_sges)
                                        : gdma::wqe_bytes(gdma::kLargeOobEnd, shape_.send_sges);
}

void Stage::check_rings() const {
  for (size_t i = 0; i < lanes_.size(); ++i) {
    const Lane& lane = lanes_[i];
    const uint32_t request =
        rings_[i].send.word((lane.acked_psn - 1) * send_wqe_bytes() + gdma::send_request::kOffset);
    if (gdma::send_request::Serial::get(request) != gdma::Psn(lane.acked_psn).raw())
      fail("the send ring lacks a request that was posted");

    const uint32_t last_length = rings_[i].recv.word(lane.recv_tail_bytes - sizeof(uint32_t));
    if (lane.recv_tail_bytes != 0 && last_length != kMessageBytes)
      fail("the receive ring lacks a request that was posted");
  }
}

}  // namespace mana::bench
