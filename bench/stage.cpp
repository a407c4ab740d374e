// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "bench/stage.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "bench/manadv_calls.h"
#include "gdma/serial.h"
#include "gdma/wqe.h"

namespace mana::bench {
namespace {

constexpr uint32_t kSrqDepth = 4096;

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
      thread_domain_(variant == Variant::kThreadDomain ? test::make_thread_domain(device_)
                                                       : nullptr),
      parent_domain_(thread_domain_ ? test::make_parent_domain(pd(), thread_domain_.get())
                                    : nullptr),
      cq_(device_, create_cq(device_.context(), parent_domain_.get(), shape.cq_depth)),
      buffer_(pd(), kBufferPages * test::kPageBytes) {
  if (shape.srq_message_bytes != 0) open_srq();
  if (shape.datagram_qp)
    datagram_qp_.emplace(device_, pd(), cq_, cq_, test::QpOptions{.type = IBV_QPT_UD});
  for (uint32_t i = 0; i < shape.qps + shape.departed_qps; ++i) add_lane();
  keep_first_lanes(shape.qps);
  find_cq_rings();
  // Pages that were never written would all be the kernel's one page of zeros, and always cached.
  if (shape.qps == 0) return;
  for (const std::span<std::byte> buffer : first_staging()) std::ranges::fill(buffer, std::byte{1});
}

// The setting gives each QP its staging as it connects, as a first buffer of that size would.
void Stage::open_srq() {
  const uint32_t bytes = shape_.srq_message_bytes + shape_.srq_spare_bytes;
  setenv("MANA_SRQ_BUFFER_BYTES", std::to_string(bytes).c_str(), 1);
  srq_.emplace(pd(), kSrqDepth, 2);
}

std::vector<std::span<std::byte>> Stage::first_staging() const {
  std::vector<std::span<std::byte>> buffers;
  const test::WorkRing& ring = first_rings().recv;
  for (uint32_t wqe = 0; srq_ && wqe < ring.size_bytes; wqe += kRecvWqeBytes) {
    const uint32_t sge = wqe + gdma::kSmallOobEnd;
    auto* start = reinterpret_cast<std::byte*>(gdma::word_pair(ring.word(sge), ring.word(sge + 4)));
    if (!start || (!buffers.empty() && start == buffers.front().data())) break;
    buffers.emplace_back(start, shape_.srq_message_bytes);
  }
  return buffers;
}

// The provider may put each side of a QP into any ring of the CQ, so the adapter is asked.
void Stage::find_cq_rings() {
  const auto ring = [&](uint32_t id) {
    if (!cq_rings_.contains(id)) cq_rings_.emplace(id, test::cq_ring_with_id(rig_, id));
    return &cq_rings_.at(id);
  };
  const std::vector<sim::QpStatus> by_number = rig_.adapter().qps();
  for (Lane& lane : lanes_) {
    const auto qp =
        std::ranges::lower_bound(by_number, lane.qp->qp_num, {}, &sim::QpStatus::number);
    lane.send_cq_ring = ring(qp->send_cq);
    lane.recv_cq_ring = ring(qp->recv_cq);
  }
}

void Stage::add_lane() {
  test::QpOptions options{.send_depth = shape_.queue_depth,
                          .recv_depth = shape_.queue_depth,
                          .send_sges = shape_.send_sges,
                          .recv_sges = 1,
                          .inline_bytes = shape_.inline_bytes,
                          .srq = srq()};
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
                    .message_trailer = rings.recv.name.trailer(),
                    .message_bytes = srq_ ? shape_.srq_message_bytes : kMessageBytes});
}

void Stage::keep_first_lanes(size_t count) {
  lanes_.resize(count);
  rings_.resize(count);
  qps_.erase(qps_.begin() + static_cast<ptrdiff_t>(count), qps_.end());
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
    if (lane.recv_tail_bytes != 0 &&
        (srq_ ? last_length < lane.message_bytes : last_length != kMessageBytes))
      fail("the receive ring lacks a request that was posted");
  }
}

}  // namespace mana::bench
