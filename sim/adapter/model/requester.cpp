// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/model/requester.h"

#include <algorithm>

#include "gdma/address_vector.h"
#include "sim/adapter/model/qp.h"
#include "sim/adapter/model/rollback.h"
#include "sim/adapter/model/trace.h"
#include "sim/adapter/opcodes.h"

namespace mana::sim {
namespace {

Route route_of(const gdma::AddressVector& vector, const Mac& source_mac) {
  Route route{.source_mac = source_mac,
              .udp_source_port = vector.udp_src_port,
              .hop_limit = uint8_t(gdma::address_flags::HopLimit::get(vector.flags)),
              .dscp = uint8_t(gdma::address_flags::Dscp::get(vector.flags))};
  std::ranges::reverse_copy(vector.dest_mac, route.dest_mac.begin());
  const auto gid_of = [&](const uint8_t(&ip)[16]) {
    Gid gid{};
    if (gdma::address_flags::IsIpv6::get(vector.flags)) {
      std::ranges::reverse_copy(ip, gid.begin());
      return gid;
    }
    return Gid{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, ip[15], ip[14], ip[13], ip[12]};
  };
  route.source_gid = gid_of(vector.src_ip);
  route.dest_gid = gid_of(vector.dest_ip);
  return route;
}

uint32_t immediate_of(WqeView wqe) {
  switch (wqe.type()) {
    case WqeType::kUdSendImm:
      return wqe.word(gdma::send_oob::kUdImmediate);
    case WqeType::kWriteImm:
      return wqe.word(gdma::send_oob::kExtension);
    case WqeType::kSendImm:
    case WqeType::kSendInv:
      return wqe.word(gdma::send_oob::kOperand);
    default:
      return 0;
  }
}

}  // namespace

Requester::Requester(Qp& qp)
    : qp_(qp),
      send_queue_(qp.spec(), qp.spec().send_ring, VendorError::kTxPcieWqe),
      read_queue_(qp.spec(), qp.spec().read_ring, VendorError::kRxAtbWqeAddrRange),
      retry_timer_(qp.device().timers, [this] { on_retry_timer(); }),
      report_timer_(qp.device().timers, [this] { write_report(); }) {}

void Requester::start(Psn first) {
  next_psn_ = sent_end_ = admitted_end_ = first;
  acked_ = first - 1;
}

void Requester::stop() {
  retry_timer_.stop();
  report_timer_.stop();
}

void Requester::describe(QpStatus& status) const {
  status.next_psn = next_psn_.raw();
  status.acked_psn = acked_.raw();
  status.sent_messages = sent_messages_;
  status.sent_bytes = sent_bytes_;
  status.retransmissions = retransmissions_;
}

uint64_t Requester::transmit() {
  if (waiting_for_receiver_) return 0;
  if (std::exchange(must_reread_, false) && !requests_.empty()) {
    const RingBuffer& ring = qp_.spec().send_ring;
    if (auto problem = reread_for_resend(send_queue_, qp_.spec().memory_of(ring), ring,
                                         requests_.front().position, requests_.back().position)) {
      qp_.fail(QueueRole::kSend, *problem, first_unfinished().raw());
      return 0;
    }
  }

  MaybeObstacle obstacle = plan_burst();
  if (const auto failure = qp_.device().gather.finish()) {
    burst_.resize(failure->label);
    const size_t failed = cursor_ + failure->label;
    obstacle = {QueueRole::kSend, key_use::kSource.unmapped(*failure), requests_[failed].first_psn};
  }

  uint64_t cost_bytes = 0;
  for (const Slice& slice : burst_) {
    const Request& request = requests_[slice.request];
    cost_bytes += request.type == WqeType::kRead ? request.length : slice.payload.size();
    emit(slice, &slice == &burst_.back());
  }
  if (!qp_.is_reliable()) {
    finish_unreliable();
  } else if (!retry_timer_.running()) {
    restart_retry_timer();
  }

  if (obstacle && first_unfinished().reached(obstacle->first_psn)) {
    qp_.fail(obstacle->queue, obstacle->fault, first_unfinished().raw());
  } else if (!obstacle && burst_was_full_) {
    qp_.wake_requester();
  }
  return cost_bytes;
}

// Fills burst_, with one slice for each request from the cursor on, and stages the payloads.
Requester::MaybeObstacle Requester::plan_burst() {
  Device& device = qp_.device();
  const uint32_t mtu_bytes = qp_.attributes().mtu_bytes;
  std::span<std::byte> room = device.burst_buffer();
  uint32_t packets_left = kBurstPackets;
  Psn psn = next_psn_;
  burst_.clear();
  burst_was_full_ = false;

  for (size_t index = cursor_; psn.since(first_unfinished()) < window_; ++index) {
    burst_was_full_ = packets_left == 0 || room.size() < mtu_bytes;
    if (burst_was_full_) break;
    if (index == requests_.size()) {
      if (auto obstacle = admit()) return obstacle;
      if (index == requests_.size()) break;
    }
    const Request& request = requests_[index];
    Slice slice{.request = index, .first_psn = psn, .packets = request.end_psn().since(psn)};

    if (request.type != WqeType::kRead) {
      slice.packets = std::min({slice.packets, packets_left, uint32_t(room.size() / mtu_bytes),
                                window_ - psn.since(first_unfinished())});
      const uint32_t offset = psn.since(request.first_psn) * mtu_bytes;
      const std::span payload =
          room.first(std::min(slice.packets * mtu_bytes, request.length - offset));
      room = room.subspan(payload.size());
      slice.payload = payload;

      MaybeFault problem;
      if (qp_.spec().transport == Transport::kUd) {
        problem = read_route(send_queue_.at(request.position).sges()[0], slice.route);
      }
      device.gather.set_label(burst_.size());
      device.gather.separate();
      if (!problem) {
        problem = device.regions.stage(qp_.spec().pd, source_of(request), offset, payload,
                                       key_use::kSource, device.gather);
      }
      if (problem) return Obstacle{QueueRole::kSend, *problem, request.first_psn};
    }
    burst_.push_back(slice);
    packets_left -= request.type == WqeType::kRead ? 1 : slice.packets;
    psn += slice.packets;
    if (psn != request.end_psn()) {
      burst_was_full_ = true;
      break;
    }
  }
  return {};
}

// Takes the next WQE into requests_, if there is one that may start.
Requester::MaybeObstacle Requester::admit() {
  const auto blocked = [&](Fault fault) {
    return Obstacle{QueueRole::kSend, std::move(fault), admitted_end_};
  };
  if (!send_queue_.has_next()) return {};
  if (auto problem = send_queue_.fetch()) return blocked(*problem);
  const WqeView wqe = send_queue_.peek();

  // Even a malformed request waits for its fence: its failure tells the provider that the fence
  // held.
  if (must_wait(wqe)) return {};
  if (awaits_mmq(wqe)) {
    if (qp_.mmq().queue().has_next()) return {};
    return blocked(provider_fault(VendorError::kTxMalformedWqeField,
                                  "a send WQE waits for FSN {}, which has not been rung",
                                  (Fsn(wqe.word(gdma::send_oob::kOtherSerial)) - 1).raw()));
  }
  if (auto problem = check_send_wqe(wqe, expectation())) return blocked(*problem);

  Request request{wqe.type(), send_queue_.next(), read_queue_.next(), 0, admitted_end_};
  const std::span source = source_of(request);
  const bool read = request.type == WqeType::kRead;
  request.length = read ? wqe.word(gdma::send_oob::kLength) : total_length(source);
  request.packets = packets_of(request.length, qp_.attributes().mtu_bytes);

  // A fault is traced when it strikes, not each time that it is seen coming.
  MaybeFault problem = qp_.device().regions.check(qp_.spec().pd, source, key_use::kSource);
  if (qp_.device().tracing && (!problem || requests_.empty())) {
    qp_.trace_wqe(QueueRole::kSend, request.position, describe_send_wqe(wqe));
  }
  if (problem) return blocked(*problem);
  if (read) {
    if (auto obstacle = admit_read(request.length)) return obstacle;
  }
  send_queue_.take();
  requests_.push(request);
  admitted_end_ = request.end_psn();
  next_ssn_ += 1;
  return {};
}

Requester::MaybeObstacle Requester::admit_read(uint32_t length) {
  const auto blocked = [&](Fault fault) {
    return Obstacle{QueueRole::kRead, std::move(fault), admitted_end_};
  };
  if (!read_queue_.has_next()) {
    return blocked(
        provider_fault(VendorError::kRxNoAvailWqe, "a READ was rung before its destination WQE"));
  }
  if (auto problem = read_queue_.fetch()) return blocked(*problem);
  const WqeView wqe = read_queue_.peek();
  if (auto problem = check_read_destination(wqe, expectation(), length)) return blocked(*problem);
  Device& device = qp_.device();
  if (auto problem = device.regions.check(qp_.spec().pd, wqe.sges(), key_use::kReadDestination)) {
    return blocked(*problem);
  }
  if (device.tracing) {
    qp_.trace_wqe(QueueRole::kRead, read_queue_.next(), "READ_INTO" + describe_sges(wqe));
  }
  read_queue_.take();
  ++next_rsn_;
  ++reads_in_flight_;
  return {};
}

// For earlier READs.
bool Requester::must_wait(WqeView wqe) const {
  const bool oob_fence = gdma::send_request::Fence::get(wqe.request());
  const bool extended_fence = (gdma::wqe_header::Fence::get(wqe.header()) && !oob_fence) ||
                              gdma::wqe_header::FenceExtended::get(wqe.header());
  if (qp_.spec().fixed_wqes ? extended_fence : oob_fence) return reads_in_flight_ > 0;
  const uint32_t depth =
      std::min(qp_.attributes().max_rd_atomic, qp_.device().config.limits.max_rd_atomic);
  return wqe.type() == WqeType::kRead && reads_in_flight_ >= std::max(depth, 1u);
}

bool Requester::awaits_mmq(WqeView wqe) const {
  return qp_.spec().fixed_wqes && gdma::send_request::Fence::get(wqe.request()) &&
         !qp_.mmq().next_fsn().reached(Fsn(wqe.word(gdma::send_oob::kOtherSerial)));
}

SendExpectation Requester::expectation() const {
  const QpRequest& spec = qp_.spec();
  return {.transport = spec.transport,
          .fixed_bytes = spec.fixed_wqes ? gdma::fixed_wqe_bytes(spec.max_send_sge) : 0,
          .mtu_bytes = qp_.attributes().mtu_bytes,
          .psn = admitted_end_,
          .ssn = next_ssn_,
          .rsn = next_rsn_};
}

std::span<const Sge> Requester::source_of(const Request& request) const {
  const size_t address_slots = qp_.spec().transport == Transport::kUd ? 1 : 0;
  return send_queue_.at(request.position).sges().subspan(address_slots);
}

MaybeFault Requester::read_route(const Sge& address_vector, Route& route) {
  gdma::AddressVector vector{};
  Gather gather;  // the device's holds the payloads of the burst so far
  MaybeFault problem = qp_.device().regions.stage(
      qp_.spec().pd, {&address_vector, 1}, 0,
      std::span<std::byte>(std::as_writable_bytes(std::span(&vector, 1))), key_use::kAddressVector,
      gather);
  if (problem) return problem;
  if (const auto failure = gather.finish()) return key_use::kAddressVector.unmapped(*failure);
  route = route_of(vector, qp_.port().mac);
  if (qp_.port().has(route.source_gid)) return {};
  return fault(VendorError::kTxInvalidSgid,
               "the source address of an address handle is not one of port {}",
               qp_.attributes().port);
}

// What all packets of the slice have in common.
Packet Requester::packet_of(const Slice& slice) const {
  Packet packet = qp_.packet_to_peer();
  if (packet.transport != Transport::kUd) return packet;
  constexpr uint32_t kUseOwnQkey = 1u << 31;
  const WqeView wqe = send_queue_.at(requests_[slice.request].position);
  const uint32_t qkey = wqe.word(gdma::send_oob::kOperand);
  packet.route = slice.route;
  packet.dest_qp = wqe.serial(gdma::send_oob::kSsn);
  packet.qkey = qkey & kUseOwnQkey ? qp_.attributes().qkey : qkey;
  packet.source_qp = qp_.number();
  return packet;
}

void Requester::emit(const Slice& slice, bool ends_burst) {
  const Request& request = requests_[slice.request];
  const WqeView wqe = send_queue_.at(request.position);
  const Segmentation operations = segmentation_of(request.type);
  const uint32_t mtu_bytes = qp_.attributes().mtu_bytes;
  const bool read = request.type == WqeType::kRead;
  const uint32_t count = read ? 1 : slice.packets;
  std::span<const std::byte> payload = slice.payload;

  Packet packet = packet_of(slice);
  for (uint32_t i = 0; i < count; ++i) {
    const Psn psn = slice.first_psn + i;
    const uint32_t offset = psn.since(request.first_psn) * mtu_bytes;
    const bool last = read || psn + 1 == request.end_psn();
    const bool addressed = read || (offset == 0 && is_rdma(request.type));
    packet.operation = operations.at(offset == 0, last);
    packet.psn = psn.raw();
    packet.ack_request = qp_.is_reliable() && (last || (ends_burst && i + 1 == count));
    packet.solicited = last && gdma::send_request::Solicited::get(wqe.request());
    packet.immediate = last ? immediate_of(wqe) : 0;
    packet.remote_address = addressed ? wqe.remote_address() + offset : 0;
    packet.rkey = addressed ? wqe.word(gdma::send_oob::kRkey) : 0;
    packet.dma_length = addressed ? request.length - offset : 0;
    packet.payload = payload.first(std::min<size_t>(payload.size(), mtu_bytes));
    payload = payload.subspan(packet.payload.size());
    qp_.device().send(qp_.port(), packet);
  }

  next_psn_ = slice.first_psn + slice.packets;
  if (next_psn_.reached(sent_end_)) sent_end_ = next_psn_;
  if (next_psn_ == request.end_psn()) ++cursor_;
}

// Nothing comes back for UC and UD: what is sent is finished.
void Requester::finish_unreliable() {
  for (const Request& request : requests_.items().first(cursor_)) {
    if (!send_queue_.at(request.position).signaled()) continue;
    qp_.complete(
        QueueRole::kSend,
        {.header = gdma::cqe_header::Type::put(gdma::CqeType::kDatagram),
         .detail = gdma::cqe_sent::WqeStartUnits::put(request.position / gdma::kUnitBytes)});
  }
  advance_to(next_psn_);
}

}  // namespace mana::sim
