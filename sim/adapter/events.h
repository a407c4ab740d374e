// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <string_view>

#include "gdma/cqe.h"

namespace mana::sim {

struct QueueIds;

// Names a doorbell page, and with it the device context that owns the page.
using PageId = uint32_t;

// What the adapter tells its owner. Only take_doorbells() may call back into the adapter.
class Events {
 public:
  virtual ~Events() = default;

  // The adapter is about to write a CQE for the QP that has these queues.
  virtual void report(const QueueIds& /*qp*/, const gdma::Cqe& /*cqe*/) {}
  // An armed CQ fired. The CQE is already in memory.
  virtual void completion(uint32_t /*cq_id*/) {}
  virtual void qp_fatal(uint32_t /*qp_number*/) {}

  // The provider broke the adapter's protocol: a bad doorbell or WQE, or an overflowed CQ.
  virtual void violation(PageId /*page*/, std::string_view /*what*/) {}
  // Why a QP failed, in a sentence for the application's author. The text names the QP.
  virtual void explanation(PageId /*page*/, uint32_t /*qp_number*/, std::string_view /*why*/) {}
  // A decoded doorbell, WQE or CQE, while tracing is on.
  virtual void trace(PageId /*page*/, std::string_view /*line*/) {}

  // The adapter is about to act on the absence of a doorbell, such as by answering RNR. If the
  // page's doorbells travel through a queue, pass those that wait to Adapter::ring() now.
  virtual void take_doorbells(PageId /*page*/) {}
};

}  // namespace mana::sim
