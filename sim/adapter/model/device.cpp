// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/model/device.h"

#include <algorithm>

#include "sim/adapter/model/qp.h"
#include "sim/adapter/model/trace.h"
#include "sim/adapter/opcodes.h"

namespace mana::sim {
namespace {

// A turn costs at least as much as moving this many bytes, which bounds the turns in one step.
constexpr uint64_t kTurnCostBytes = 8192;
constexpr int kTimersPerStep = 64;
constexpr uint32_t kQueueIdStride = gdma::kQueueRoleMask + 1;

}  // namespace

bool Port::has(const Gid& gid) const {
  return std::ranges::find(gids, gid) != gids.end();
}

Device::Device(const AdapterConfig& adapter_config, Clock& clock, Wire& wire, Events& listener)
    : config(adapter_config),
      events(listener),
      ports(config.limits.ports),
      regions(config),
      send_ids(config.numbering.first_send_queue, config.limits.max_qp, kQueueIdStride,
               config.numbering.reuse_at_once),
      recv_ids(config.numbering.first_recv_queue, config.limits.max_qp, kQueueIdStride,
               config.numbering.reuse_at_once),
      clock_(clock),
      wire_(wire),
      burst_buffer_(std::make_unique_for_overwrite<BurstBuffer>()) {}

Device::~Device() = default;

// Timers come last, so that an answer that is ready beats its timeout however late this runs.
bool Device::run() {
  read_clock();
  serve(requesters, &Qp::requester_turn);
  deliver(wire_.receive(now_));
  serve(responders, &Qp::responder_turn);
  deliver(wire_.receive(now_));
  expire_timers();
  publish();
  fail_qps_that_lost_cqes();
  report_overflows();

  const auto deadline = next_deadline();
  return deadline && *deadline <= now_;
}

void Device::receive(std::span<const Packet> packets) {
  read_clock();
  deliver(packets);
  publish();
}

std::optional<Time> Device::next_deadline() const {
  if (requesters.size() + responders.size() + lost_cqes_.size() + suspected_overflows_.size() > 0) {
    return now_;
  }
  const auto arrival = wire_.next_arrival();
  if (timers.empty()) return arrival;
  return std::min(timers.begin()->first, arrival.value_or(Time::max()));
}

void Device::publish() {
  cqes.flush(events, lost_cqes_);
}

Qp* Device::find_qp(uint32_t number) const {
  const auto found = qps.find(number);
  return found == qps.end() ? nullptr : found->second.get();
}

void Device::send(Port& port, const Packet& packet) {
  if (!port.up) return;
  ++port.counters.tx_packets;
  port.counters.tx_bytes += packet.payload.size();
  wire_.send(packet, now_);
}

void Device::complete(CompletionQueue& cq, uint32_t qp_number, const gdma::Cqe& cqe) {
  if (tracing) {
    events.trace(cq.spec().page, fmt::format("cqe cq={:#x} index={:#x} {}", cq.id(), cq.producer(),
                                             describe_cqe(cqe)));
  }
  cqes.add(cq, qp_number, cqe);
  if (cq.unrung_cqes() == cq.most_unrung_cqes()) unrung_cqs_.emplace_back(cq.id(), qp_number);
  if (const auto report = cq.take_overwritten_report()) {
    const Qp* qp = find_qp(report->qp_number);
    if (qp && qp->awaits_answer_to(report->serial)) {
      suspected_overflows_.push_back({cq.id(), *report});
    }
  }
}

void Device::serve(TurnQueue& queue, uint64_t (Qp::*turn)()) const {
  uint64_t cost_bytes = 0;
  for (size_t waiting = queue.size(); waiting > 0 && cost_bytes < kBurstBytes; --waiting) {
    Qp* qp = find_qp(queue.take());
    cost_bytes += std::max(qp ? (qp->*turn)() : 0, kTurnCostBytes);
  }
}

// Neighbouring packets for one side of one QP are taken together, to share their memory calls.
void Device::deliver(std::span<const Packet> packets) const {
  while (!packets.empty()) {
    const uint32_t number = packets.front().dest_qp;
    const bool replies = traits_of(packets.front().operation).is_reply();
    const auto end = std::ranges::find_if(packets, [&](const Packet& packet) {
      return packet.dest_qp != number || traits_of(packet.operation).is_reply() != replies;
    });
    if (Qp* qp = find_qp(number)) qp->receive({packets.begin(), end}, replies);
    packets = {end, packets.end()};
  }
}

void Device::expire_timers() {
  for (int i = 0; i < kTimersPerStep && !timers.empty() && timers.begin()->first <= now_; ++i) {
    timers.begin()->second->expire();
  }
}

void Device::fail_qps_that_lost_cqes() {
  for (const CqeWriter::Loss& loss : std::exchange(lost_cqes_, {})) {
    if (Qp* qp = find_qp(loss.qp_number)) qp->fail_without_cq(loss.address);
  }
}

// The consumer's index is invisible, so an overflow shows only by doorbells that fail to come. The
// consumer cannot pass a progress CQE without arming again, so a report that is still unanswered
// two laps later was overwritten unread.
void Device::report_overflows() {
  for (const auto& [cq_id, qp_number] : std::exchange(unrung_cqs_, {})) {
    const auto found = cqs.find(cq_id);
    if (found == cqs.end()) continue;
    const CompletionQueue* cq = &found->second;
    events.take_doorbells(cq->spec().page);
    if (cq->unrung_cqes() < cq->most_unrung_cqes()) continue;
    events.explanation(cq->spec().page, qp_number,
                       fmt::format("CQ {:#x} overflowed: {} CQEs have gone unpolled into a ring of "
                                   "{}, and the oldest are lost",
                                   cq_id, cq->most_unrung_cqes(), cq->spec().entries));
  }
  for (const auto& [cq_id, report] : std::exchange(suspected_overflows_, {})) {
    const Qp* qp = find_qp(report.qp_number);
    if (!qp) continue;
    events.take_doorbells(qp->spec().page);
    if (!qp->awaits_answer_to(report.serial)) continue;
    events.violation(qp->spec().page,
                     fmt::format("CQ {:#x} overflowed: a progress CQE of QP {:#x} was overwritten "
                                 "before it was answered",
                                 cq_id, report.qp_number));
  }
}

}  // namespace mana::sim
