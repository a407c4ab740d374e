// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/model/mmq.h"

#include "gdma/page_table.h"
#include "sim/adapter/model/qp.h"
#include "sim/adapter/model/trace.h"
#include "sim/adapter/model/wqe_rules.h"

namespace mana::sim {

Mmq::Mmq(Qp& qp)
    : qp_(qp),
      queue_(qp.spec(), qp.spec().mmq_ring, VendorError::kTxPcieWqe),
      delay_(qp.device().timers, [this] {
        delay_served_ = true;
        qp_.wake_requester();
      }) {}

void Mmq::execute() {
  constexpr int kRequestsPerTurn = 32;
  for (int i = 0; i < kRequestsPerTurn && queue_.has_next(); ++i) {
    MaybeFault problem = queue_.fetch();
    if (!problem && must_wait(queue_.peek())) return;
    if (!problem) problem = perform(queue_.peek());
    if (problem) return qp_.fail(QueueRole::kMmq, *problem, next_fsn_.raw());

    if (queue_.peek().signaled()) {
      qp_.complete(QueueRole::kMmq,
                   {.header = gdma::cqe_header::Type::put(gdma::CqeType::kFsnProgress),
                    .detail = (qp_.requester().first_unfinished() - 1).raw(),
                    .serial = next_fsn_.raw()});
    }
    queue_.take();
    queue_.finish();
    next_fsn_ += 1;
    delay_served_ = false;
    qp_.wake_requester();
  }
}

// Even a malformed request waits for its fence: its failure tells the provider that the fence held.
bool Mmq::must_wait(WqeView wqe) {
  const Psn awaited(wqe.word(gdma::send_oob::kOtherSerial));
  if (gdma::wqe_header::Fence::get(wqe.header()) &&
      !qp_.requester().first_unfinished().reached(awaited)) {
    return true;
  }
  const Duration delay = qp_.device().config.behaviour.mmq_delay;
  if (delay == Duration::zero() || delay_served_) return false;
  if (!delay_.running()) delay_.start(qp_.device().now() + delay);
  return true;
}

MaybeFault Mmq::perform(WqeView wqe) {
  Device& device = qp_.device();
  if (auto problem = check_mmq_wqe(wqe, next_fsn_, device.config.features.fmr_in_oob)) {
    return problem;
  }
  if (device.tracing) qp_.trace_wqe(QueueRole::kMmq, queue_.next(), describe_mmq_wqe(wqe));

  const uint32_t key = wqe.word(gdma::send_oob::kOperand);
  if (wqe.type() == WqeType::kRegMr) return fast_register(key, wqe.sges()[0]);
  if (auto problem = device.regions.check_invalidation(qp_.spec().pd, key)) return problem;
  device.regions.invalidate(key);
  return {};
}

MaybeFault Mmq::fast_register(uint32_t key, const Sge& page_table) {
  if (page_table.length > gdma::kPageBytes || page_table.length < sizeof(gdma::RegionDescriptor)) {
    return provider_fault(page_table.length > gdma::kPageBytes
                              ? VendorError::kTxAtbCmdPageTableOverflow
                              : VendorError::kTxAtbCmdPageTableLength,
                          "a page table has {} bytes, not 64 to 4096", page_table.length);
  }
  Device& device = qp_.device();
  const std::span bytes = device.burst_buffer().first(page_table.length);
  MaybeFault problem = device.regions.stage(qp_.spec().pd, {&page_table, 1}, 0, bytes,
                                            key_use::kPageTable, device.gather);
  if (const auto failure = device.gather.finish()) return key_use::kPageTable.unmapped(*failure);
  if (problem) return problem;
  return device.regions.fast_register(qp_.spec().pd, *qp_.spec().memory, key, bytes);
}

}  // namespace mana::sim
