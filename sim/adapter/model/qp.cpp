// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/model/qp.h"

#include <utility>

#include "sim/adapter/model/qp_rules.h"

namespace mana::sim {
namespace {

bool is_send_side(QueueRole queue) {
  return queue != QueueRole::kRecv && queue != QueueRole::kResponder;
}

bool is_sq(QueueRole queue) {
  return queue != QueueRole::kRecv && queue != QueueRole::kRead;
}

void apply_change(const QpChange& change, QpAttributes& to) {
  const auto take = [](const auto& given, auto& value) { value = given.value_or(value); };
  take(change.port, to.port);
  take(change.route, to.route);
  take(change.mtu_bytes, to.mtu_bytes);
  take(change.dest_qp, to.dest_qp);
  take(change.retry_count, to.retry_count);
  take(change.rnr_retry, to.rnr_retry);
  take(change.min_rnr_timer, to.min_rnr_timer);
  take(change.timeout, to.timeout);
  take(change.access, to.access);
  take(change.max_rd_atomic, to.max_rd_atomic);
  take(change.qkey, to.qkey);
}

uint64_t Counters::*counter_of(VendorError code, bool send_side) {
  switch (code) {
    case VendorError::kRxInvalidReqNak:
      return &Counters::nak_inv_req;
    case VendorError::kRxRemoteAccessNak:
      return &Counters::nak_access_error;
    case VendorError::kRxRemoteOpErrNak:
      return &Counters::nak_opp_error;
    case VendorError::kRxRnrNak:
      return &Counters::requester_rnr_nak_retries_exceeded;
    case VendorError::kTxRetryLimitExceeded:
      return &Counters::requester_retries_exceeded;
    case VendorError::kRxMsgLenOverflow:
      return &Counters::responder_local_len_error;
    case VendorError::kRxAtbRkeyMisconfig:
    case VendorError::kRxAtbRkeyAddrRight:
    case VendorError::kRxAtbRkeyAddrRange:
      return &Counters::responder_rem_access_error;
    default:
      if (send_side) return &Counters::requestor_local_prot_error;
      return code == VendorError::kRxMalformedWqe ? &Counters::responder_malformed_wqe
                                                  : &Counters::responder_local_qp_error;
  }
}

}  // namespace

Qp::Qp(Device& device, QpRequest spec, const QueueIds& ids)
    : device_(device),
      spec_(std::move(spec)),
      ids_(ids),
      send_cq_(device.cqs.at(spec_.send_cq)),
      recv_cq_(device.cqs.at(spec_.recv_cq)),
      engines_(std::make_unique<Engines>(*this)) {
  ++send_cq_.users;
  ++recv_cq_.users;
  device_.regions.hold_pd(spec_.pd);
}

Qp::~Qp() {
  --send_cq_.users;
  --recv_cq_.users;
  device_.regions.release_pd(spec_.pd);
}

Status Qp::modify(const QpChange& change) {
  if (auto status = check_qp_change(spec_.transport, state_, change, device_.config.limits);
      !status) {
    return status;
  }
  const QpState to = change.state.value_or(state_);
  if (to == QpState::kReset) {
    state_ = to;
    attributes_ = {};
    failure_.clear();
    engines_ = std::make_unique<Engines>(*this);
  } else if (to != QpState::kError) {
    state_ = to;
    apply_change(change, attributes_);
    if (change.rq_psn) responder().start(Psn(*change.rq_psn));
    if (change.sq_psn) requester().start(Psn(*change.sq_psn));
    if (to == QpState::kRts) wake_requester();
  } else if (state_ != QpState::kError) {
    halt();
    announce_flush(true, true);
  }
  return Done{};
}

QpStatus Qp::status() const {
  QpStatus status{.number = number(),
                  .page = spec_.page,
                  .transport = spec_.transport,
                  .state = state_,
                  .fixed_wqes = spec_.fixed_wqes,
                  .send_cq = spec_.send_cq,
                  .recv_cq = spec_.recv_cq,
                  .port = attributes_.port,
                  .dest_qp = attributes_.dest_qp,
                  .mtu_bytes = attributes_.mtu_bytes,
                  .failure = failure_};
  requester().describe(status);
  responder().describe(status);
  return status;
}

// The send queue goes first, so that a request that lacks its fence overtakes the MMQ.
uint64_t Qp::requester_turn() {
  if (!std::exchange(requester_queued_, false) || state_ != QpState::kRts) return 0;
  const uint64_t cost_bytes = requester().transmit();
  if (state_ == QpState::kRts) mmq().execute();
  return cost_bytes;
}

uint64_t Qp::responder_turn() {
  if (!std::exchange(responder_queued_, false) || !is_receiving()) return 0;
  return responder().answer_reads();
}

bool Qp::accepts(const Packet& packet) const {
  if (packet.transport != spec_.transport) return false;
  if (packet.transport == Transport::kUd) return port().has(packet.route.dest_gid);
  return packet.route.source_gid == attributes_.route.dest_gid &&
         packet.route.dest_gid == attributes_.route.source_gid;
}

void Qp::receive(std::span<const Packet> packets, bool replies) {
  const auto listens = [&] {
    return replies ? state_ == QpState::kRts && is_reliable() : is_receiving();
  };
  if (!port().up) return;
  Counters& counters = port().counters;
  for (const Packet& packet : packets) {
    if (!listens()) break;
    if (!accepts(packet)) continue;
    ++counters.rx_packets;
    counters.rx_bytes += packet.payload.size();
    replies ? requester().receive(packet) : responder().receive(packet);
  }
  if (listens()) replies ? requester().settle() : responder().settle();
}

void Qp::halt() {
  state_ = QpState::kError;
  requester().stop();
  mmq().stop();
}

void Qp::fail(QueueRole queue, const Fault& fault, uint32_t serial, uint8_t nak_syndrome) {
  halt();
  if (fault.blame == Fault::Blame::kNobody) return;

  const bool send_side = is_send_side(queue);
  ++(port().counters.*counter_of(fault.code, send_side));
  ++port().counters.total_fatal_error;
  failure_ = fmt::format("{} (vendor error {:#x})", fault.why, uint32_t(fault.code));
  explain("failed: " + failure_);
  if (fault.blame == Fault::Blame::kProvider) {
    device_.events.violation(spec_.page, fmt::format("QP {:#x}: {}", number(), fault.why));
  }

  complete_with_error(queue, fault.code, serial, nak_syndrome);
  announce_flush(!send_side, send_side);
  if (!send_side || !device_.error_cqes) {
    // A provider that gets the event flushes at once, so every CQE must be there by then.
    device_.publish();
    device_.events.qp_fatal(number());
  }
}

void Qp::fail_without_cq(uint64_t cqe_address) {
  if (!is_receiving()) return;
  halt();
  const Fault fault = unmapped_fault(*spec_.memory, VendorError::kRxPcie, "its CQ", cqe_address);
  if (fault.blame == Fault::Blame::kNobody) return;
  ++port().counters.total_fatal_error;
  failure_ = fault.why;
  explain("failed: " + failure_);
  device_.events.qp_fatal(number());
}

void Qp::announce_flush(bool send_side, bool recv_side) {
  if (!device_.config.behaviour.flush_cqes) return;
  constexpr VendorError kNotice = VendorError::kRxNotEmptyOnDisable;
  if (send_side && (requester().has_unreported_work() || mmq().queue().has_unfinished())) {
    complete_with_error(is_reliable() ? QueueRole::kRead : QueueRole::kSend, kNotice,
                        requester().first_unfinished().raw(), 0);
  }
  if (recv_side && responder().queue().has_unfinished()) {
    complete_with_error(QueueRole::kRecv, kNotice, 0, 0);
  }
}

void Qp::complete_with_error(QueueRole queue, VendorError code, uint32_t serial,
                             uint8_t nak_syndrome) {
  if (!device_.error_cqes) return;
  const uint32_t msn = is_send_side(queue) ? requester().last_finished_ssn().raw() : 0;
  complete(queue, {.header = gdma::cqe_header::Type::put(gdma::CqeType::kError) |
                             gdma::cqe_header::VendorError::put(uint32_t(code)),
                   .detail = gdma::cqe_progress::Msn::put(msn) |
                             gdma::cqe_progress::Syndrome::put(nak_syndrome),
                   .serial = gdma::cqe_serial::Value::put(serial)});
}

uint32_t Qp::id_of(QueueRole queue) const {
  const uint32_t by_role[] = {ids_.send, ids_.read, ids_.mmq, ids_.recv, ids_.responder};
  return by_role[static_cast<size_t>(queue)];
}

void Qp::complete(QueueRole queue, gdma::Cqe cqe) {
  cqe.trailer =
      gdma::cqe_trailer::QueueId::put(id_of(queue)) | gdma::cqe_trailer::IsSq::put(is_sq(queue));
  device_.events.report(ids_, cqe);
  device_.complete(is_send_side(queue) ? send_cq_ : recv_cq_, number(), cqe);
}

void Qp::explain(std::string_view why) {
  device_.events.explanation(spec_.page, number(), fmt::format("QP {:#x} {}", number(), why));
}

void Qp::trace_wqe(QueueRole queue, uint32_t position, std::string_view text) {
  device_.events.trace(spec_.page,
                       fmt::format("wqe qp={:#x} {}={:#x} at={:#x} {}", number(),
                                   is_sq(queue) ? "sq" : "rq", id_of(queue), position, text));
}

Packet Qp::packet_to_peer() const {
  return {.route = attributes_.route, .transport = spec_.transport, .dest_qp = attributes_.dest_qp};
}

}  // namespace mana::sim
