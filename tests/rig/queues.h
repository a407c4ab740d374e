// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The adapter's view of a provider's rings, for programs that play the adapter themselves. The
// rings are found in the kernel's commands, so the rig must have been made with `trace`.
#pragma once

#include <cstdint>
#include <vector>

#include "gdma/cqe.h"
#include "gdma/geometry.h"
#include "gdma/vendor_error.h"
#include "tests/rig/rig.h"

namespace mana::test {

struct QueueName {
  uint32_t id = 0;
  bool is_sq = false;

  constexpr uint32_t trailer() const {
    return gdma::cqe_trailer::QueueId::put(id) | gdma::cqe_trailer::IsSq::put(is_sq);
  }
};

struct WorkRing {
  QueueName name;
  uint8_t* base = nullptr;
  uint32_t size_bytes = 0;

  // Positions are free-running, as in doorbells.
  std::vector<uint8_t> bytes(uint32_t start, uint32_t length) const;
  uint32_t word(uint32_t position) const;
};

struct QpRings {
  WorkRing send, responder, read, recv, mmq;  // those that the QP lacks are empty
  const gdma::RollbackArea* rollback = nullptr;
};

class CqRing {
 public:
  CqRing(uint32_t id, gdma::Cqe* slots, uint32_t entries)
      : id_(id), first_(slots), end_(slots + entries), next_(slots) {}

  uint32_t id() const { return id_; }
  uint32_t entries() const { return end_ - first_; }
  // Starts at entries() and wraps after eight laps, as the indices of doorbells do.
  uint32_t produced() const {
    return gdma::cqe_trailer::Owner::get(owner_) * entries() + (next_ - first_);
  }

  // Adds the owner bits. Like the adapter, it overwrites without looking.
  void push(const gdma::Cqe& cqe) {
    gdma::Cqe& slot = *next_;
    slot.header = cqe.header;
    slot.detail = cqe.detail;
    slot.serial = cqe.serial;
    slot.operand = cqe.operand;
    slot.wqe_start_bytes = cqe.wqe_start_bytes;
    publish(cqe.trailer);
  }

  // The same in two steps, for writing only the fields that matter.
  gdma::Cqe& next() { return *next_; }
  void publish(uint32_t trailer) {
    next_->trailer = trailer | owner_;
    skip();
  }

  void skip() {
    if (++next_ != end_) [[likely]]
      return;
    next_ = first_;
    owner_ += kOneLap;
  }

 private:
  static constexpr uint32_t kOneLap = gdma::cqe_trailer::Owner::put(1);

  uint32_t id_;
  uint32_t owner_ = kOneLap;
  gdma::Cqe* first_;
  gdma::Cqe* end_;
  gdma::Cqe* next_;
};

// Of the object created last.
QpRings newest_qp_rings(const Rig& rig, ibv_qp_type type = IBV_QPT_RC);
CqRing newest_cq_ring(const Rig& rig);
// A CQ can have several rings. The adapter's QpStatus names the one that serves each side of a QP.
CqRing cq_ring_with_id(const Rig& rig, uint32_t id);

namespace cqe {

constexpr gdma::Cqe make(gdma::CqeType type, QueueName queue, uint32_t detail, uint32_t serial) {
  using namespace gdma;
  return {.header = cqe_header::Type::put(type),
          .detail = detail,
          .serial = cqe_serial::Value::put(serial),
          .trailer = queue.trailer()};
}

constexpr gdma::Cqe psn_progress(QueueName queue, uint32_t psn,
                                 uint32_t syndrome = gdma::cqe_progress::kAckSyndrome) {
  return make(gdma::CqeType::kPsnProgress, queue, gdma::cqe_progress::Syndrome::put(syndrome), psn);
}

constexpr gdma::Cqe fsn_progress(QueueName queue, uint32_t fsn) {
  return make(gdma::CqeType::kFsnProgress, queue, 0, fsn);
}

constexpr gdma::Cqe sent(QueueName queue, uint32_t wqe_start_bytes) {
  return make(gdma::CqeType::kDatagram, queue,
              gdma::cqe_sent::WqeStartUnits::put(wqe_start_bytes / gdma::kUnitBytes), 0);
}

constexpr gdma::Cqe received(QueueName queue, uint32_t wqe_start_bytes, uint32_t length,
                             gdma::CqeType type = gdma::CqeType::kSend, uint32_t operand = 0) {
  gdma::Cqe cqe = make(type, queue, length, 0);
  cqe.operand = operand;
  cqe.wqe_start_bytes = wqe_start_bytes;
  return cqe;
}

constexpr gdma::Cqe error(QueueName queue, gdma::VendorError code, uint32_t serial = 0) {
  gdma::Cqe cqe = make(gdma::CqeType::kError, queue, 0, serial);
  cqe.header |= gdma::cqe_header::VendorError::put(static_cast<uint32_t>(code));
  return cqe;
}

}  // namespace cqe
}  // namespace mana::test
