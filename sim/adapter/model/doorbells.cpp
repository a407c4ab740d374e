// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/model/doorbells.h"

#include "gdma/doorbell.h"
#include "sim/adapter/model/qp.h"
#include "sim/adapter/model/trace.h"

namespace mana::sim {
namespace {

using Complaint = std::optional<std::string>;

constexpr const char* kNoSuchQueue = "there is no such queue";
constexpr const char* kForeignQueue = "the queue belongs to another context";

bool ignores_doorbells(const Qp& qp) {
  return qp.state() == QpState::kReset || qp.state() == QpState::kError;
}

Complaint unless_ethernet(const Device& device, QueueKind kind, uint32_t id) {
  if (device.ethernet_queues.contains({kind, id})) return std::nullopt;
  return kNoSuchQueue;
}

Complaint ring_send_queue(Device& device, PageId page, uint32_t id, uint32_t position) {
  const auto found = device.qps_by_send_id.find(id & ~gdma::kQueueRoleMask);
  if (found == device.qps_by_send_id.end()) return unless_ethernet(device, QueueKind::kSend, id);
  Qp& qp = *found->second;
  if (id != qp.ids().send && id != qp.ids().mmq) return kNoSuchQueue;
  if (qp.spec().page != page) return kForeignQueue;
  if (ignores_doorbells(qp)) return std::nullopt;
  qp.wake_requester();
  return (id == qp.ids().send ? qp.requester().send_queue() : qp.mmq().queue()).publish(position);
}

Complaint ring_recv_queue(Device& device, PageId page, uint32_t id, uint32_t position) {
  Qp* qp = device.find_qp(id == kGsiQp ? id : id & ~gdma::kQueueRoleMask);
  if (!qp) return unless_ethernet(device, QueueKind::kRecv, id);
  if (id != qp->ids().recv && id != qp->ids().read) return kNoSuchQueue;
  if (qp->spec().page != page) return kForeignQueue;
  if (ignores_doorbells(*qp)) return std::nullopt;
  return (id == qp->ids().recv ? qp->responder().queue() : qp->requester().read_queue())
      .publish(position);
}

Complaint arm_psn(Device& device, PageId page, uint32_t id, uint32_t psn) {
  const uint32_t number = id & ~gdma::kQueueRoleMask;
  Qp* qp = device.find_qp(number);
  // One thread may answer a QP's last report while another destroys the QP.
  if (!qp && device.recv_ids.ever_taken(number)) return std::nullopt;
  if (!qp || id != qp->ids().read) return "that is not the requester RQ of an RC QP";
  if (qp->spec().page != page) return kForeignQueue;
  if (ignores_doorbells(*qp)) return std::nullopt;
  if (qp->state() != QpState::kRts) return "the QP is not yet in RTS";
  if (Psn(psn).raw() != psn) return "the PSN exceeds 24 bits";
  qp->requester().arm(Psn(psn));
  return std::nullopt;
}

Complaint arm_cq(Device& device, PageId page, uint32_t id, uint32_t word) {
  const auto found = device.cqs.find(id);
  if (found == device.cqs.end()) return unless_ethernet(device, QueueKind::kCompletion, id);
  CompletionQueue& cq = found->second;
  if (cq.spec().page != page) return kForeignQueue;
  const uint32_t index = gdma::doorbell::CqIndex::get(word);
  if (index >= cq.spec().entries * gdma::kOwnerLaps) return "the index exceeds eight laps";
  if (cq.arm(index, gdma::doorbell::CqArm::get(word))) device.cqes.add_event(id);
  return std::nullopt;
}

Complaint dispatch_doorbell(Device& device, PageId page, uint32_t offset, uint64_t value) {
  const uint32_t id = gdma::doorbell::QueueId::get(static_cast<uint32_t>(value));
  const auto high = static_cast<uint32_t>(value >> 32);
  if (id == 0) return kNoSuchQueue;
  switch (offset) {
    case gdma::doorbell::kSendQueue:
      return ring_send_queue(device, page, id, high);
    case gdma::doorbell::kRecvQueue:
      return ring_recv_queue(device, page, id, high);
    case gdma::doorbell::kPsnArm:
      return arm_psn(device, page, id, high);
    case gdma::doorbell::kCompletionQueue:
      return arm_cq(device, page, id, high);
    default:
      return "the page has no doorbell there";
  }
}

}  // namespace

void ring_doorbell(Device& device, PageId page, uint32_t offset, uint64_t value) {
  if (device.tracing) device.events.trace(page, describe_doorbell(offset, value));
  if (const Complaint complaint = dispatch_doorbell(device, page, offset, value)) {
    device.events.violation(
        page, fmt::format("ignored {}: {}", describe_doorbell(offset, value), *complaint));
  }
}

}  // namespace mana::sim
