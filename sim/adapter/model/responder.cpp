// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/model/responder.h"

#include "gdma/address_vector.h"
#include "sim/adapter/frame.h"
#include "sim/adapter/model/qp.h"
#include "sim/adapter/model/trace.h"
#include "sim/adapter/model/wqe_rules.h"

namespace mana::sim {
namespace {

// A SEND needs its receive from the first packet on, a WRITE only for its immediate.
bool takes_receive(const OperationTraits& traits) {
  return traits.family == Family::kSend ? traits.first : traits.immediate;
}

gdma::CqeType cqe_type_of(Transport transport, const OperationTraits& traits) {
  using enum gdma::CqeType;
  if (transport == Transport::kUd) return traits.immediate ? kDatagramImm : kDatagram;
  if (traits.family == Family::kWrite) return kWriteImm;
  if (traits.invalidate) return kSendInv;
  return traits.immediate ? kSendImm : kSend;
}

}  // namespace

Responder::Responder(Qp& qp)
    : qp_(qp), queue_(qp.spec(), qp.spec().recv_ring, VendorError::kRxAtbWqeAddrRange) {}

void Responder::describe(QpStatus& status) const {
  status.expected_psn = expected_.raw();
  status.received_messages = received_messages_;
  status.received_bytes = received_bytes_;
}

void Responder::receive(const Packet& packet) {
  const OperationTraits traits = traits_of(packet.operation);
  switch (packet.transport) {
    case Transport::kRc:
      return receive_reliable(packet, traits);
    case Transport::kUc:
      return receive_unreliable(packet, traits);
    case Transport::kUd:
      return receive_datagram(packet, traits);
  }
}

void Responder::receive_reliable(const Packet& packet, const OperationTraits& traits) {
  Counters& counters = qp_.port().counters;
  const Psn psn(packet.psn);
  if (rejection_) return;
  if (!psn.reached(expected_)) {
    ++counters.responder_dup_request;
    ack_due_ |= traits.family != Family::kRead;
    // The copy may be so late that its key is rightly dead, so a fault is no reason to fail.
    if (traits.family == Family::kRead) (void)queue_read(packet, true);
    return;
  }
  if (psn != expected_) {
    ++counters.responder_oos;
    if (!std::exchange(gap_reported_, true)) nak_due_ = syndrome::kSequenceError;
    return;
  }

  gap_reported_ = false;
  nak_due_.reset();
  if (auto problem = check_request(packet, traits)) return reject(*problem, psn);
  if (takes_receive(traits) && !has_receive()) {
    ++counters.responder_rnr_nak;
    nak_due_ = syndrome::kRnr | qp_.attributes().min_rnr_timer;
    gap_reported_ = true;
    return;
  }
  if (traits.family == Family::kRead) {
    if (auto problem = queue_read(packet, false)) reject(*problem, psn);
    return;
  }
  if (auto problem = execute(packet, traits)) return reject(*problem, psn);

  const Acknowledge policy = qp_.device().config.behaviour.acknowledge;
  ack_due_ |= packet.ack_request || policy == Acknowledge::kEachPacket;
  if (ack_due_ && policy != Acknowledge::kEachBurst) settle();
}

// A message with a packet missing is dropped, and the next one gets its receive.
void Responder::receive_unreliable(const Packet& packet, const OperationTraits& traits) {
  const Psn psn(packet.psn);
  if (traits.first || psn != expected_) message_.reset();
  if (psn != expected_) ++qp_.port().counters.responder_oos;
  if (!traits.first && !message_) return;
  if (traits.family == Family::kRead || traits.invalidate) return;
  expected_ = psn;

  MaybeFault problem = check_request(packet, traits);
  if (!problem && traits.family == Family::kWrite) {
    const Sge target =
        message_ ? message_->target : Sge{packet.remote_address, packet.rkey, packet.dma_length};
    problem = qp_.device().regions.check(qp_.spec().pd, {&target, 1}, key_use::kPeerWrite);
  }
  if (problem) qp_.explain("dropped a message: " + problem->why);
  if (problem || (takes_receive(traits) && !has_receive())) return message_.reset();
  if (auto fatal = execute(packet, traits)) reject(*fatal, psn);
}

void Responder::receive_datagram(const Packet& packet, const OperationTraits& traits) {
  if (traits.family != Family::kSend || !traits.first || !traits.last || traits.invalidate ||
      packet.qkey != qp_.attributes().qkey || !has_receive()) {
    return;
  }
  const Psn psn(packet.psn);
  const auto route_header = global_route_header(packet);
  begin_staging(psn, false);
  MaybeFault problem = fetch_receive();
  if (!problem) problem = place_send(packet.payload, gdma::kGrhBytes);
  if (!problem) problem = place_send(route_header, 0);
  if (problem) return reject(*problem, psn);

  ++qp_.port().counters.rx_send_requests;
  ++received_messages_;
  received_bytes_ += packet.payload.size();
  complete_receive(packet, traits, gdma::kGrhBytes + packet.payload.size());
  settle();  // while the header lives
}

bool Responder::has_receive() {
  if (!queue_.has_next()) qp_.device().events.take_doorbells(qp_.spec().page);
  return queue_.has_next();
}

MaybeFault Responder::check_request(const Packet& packet, const OperationTraits& traits) const {
  constexpr VendorError kInvalid = VendorError::kRxOpReq;
  if (traits.family == Family::kUnknown || traits.first == message_.has_value() ||
      (message_ && message_->family != traits.family)) {
    return fault(kInvalid, "the peer sent operation {:#x} out of turn", uint32_t(packet.operation));
  }
  const QpAttributes& attributes = qp_.attributes();
  const size_t size = packet.payload.size();
  if (traits.last ? size > attributes.mtu_bytes : size != attributes.mtu_bytes) {
    return fault(kInvalid, "the peer sent a packet of {} bytes, but this QP's MTU is {}", size,
                 attributes.mtu_bytes);
  }
  if (traits.family == Family::kSend) {
    if (!traits.invalidate) return {};
    const auto problem = qp_.device().regions.check_invalidation(qp_.spec().pd, packet.immediate);
    return problem ? fault(kInvalid, "the peer's SEND {}", problem->why) : MaybeFault();
  }

  const bool read = traits.family == Family::kRead;
  if (!(attributes.access & (read ? kRemoteRead : kRemoteWrite))) {
    return fault(kInvalid, "the peer sent a {0}, but this QP's qp_access_flags lack REMOTE_{0}",
                 read ? "READ" : "WRITE");
  }
  const uint64_t announced = message_ ? message_->target.length : packet.dma_length;
  const uint64_t total = (message_ ? message_->received_bytes : 0) + size;
  const bool adds_up = read ? size == 0 : traits.last ? total == announced : total < announced;
  if (adds_up && announced <= kMaxMessageBytes) return {};
  return fault(kInvalid, "the peer announced {} bytes and sent {}", announced, total);
}

// Of a SEND or WRITE packet that is in turn, and has its receive if it needs one.
MaybeFault Responder::execute(const Packet& packet, const OperationTraits& traits) {
  Device& device = qp_.device();
  if (takes_receive(traits)) {
    if (auto problem = fetch_receive()) return problem;
  }
  if (!message_) {
    message_ = Message{traits.family, {packet.remote_address, packet.rkey, packet.dma_length}};
    device.scatter.separate();
  }
  const bool send = traits.family == Family::kSend;
  begin_staging(expected_, !send);
  if (auto problem = send ? place_send(packet.payload, message_->received_bytes)
                          : place_write(*message_, packet, traits.last)) {
    return problem;
  }
  const uint64_t length = message_->received_bytes += packet.payload.size();
  last_executed_ = expected_;
  expected_ += 1;
  if (!traits.last) return {};

  if (traits.invalidate) device.regions.invalidate(packet.immediate);
  if (send || traits.immediate) complete_receive(packet, traits, length);
  ++(send ? qp_.port().counters.rx_send_requests : qp_.port().counters.rx_write_requests);
  ++received_messages_;
  received_bytes_ += length;
  msn_ += 1;
  message_.reset();
  return {};
}

void Responder::begin_staging(Psn psn, bool write) {
  qp_.device().scatter.set_label(staged_.size());
  staged_.push_back({psn, write, completions_.size()});
}

MaybeFault Responder::fetch_receive() {
  if (auto problem = queue_.fetch()) return problem;
  if (auto problem = check_receive_wqe(queue_.peek())) return problem;
  if (qp_.device().tracing) {
    qp_.trace_wqe(QueueRole::kRecv, queue_.next(), "RECV" + describe_sges(queue_.peek()));
  }
  return {};
}

MaybeFault Responder::place_send(std::span<const std::byte> data, uint64_t offset) {
  const std::span sges = queue_.peek().sges();
  const uint64_t room = std::min<uint64_t>(total_length(sges), kMaxMessageBytes);
  if (offset + data.size() > room) {
    return fault(VendorError::kRxMsgLenOverflow,
                 "a message of at least {} bytes does not fit the receive of {} bytes",
                 offset + data.size(), room);
  }
  Device& device = qp_.device();
  return device.regions.stage(qp_.spec().pd, sges, offset, data, key_use::kReceive, device.scatter);
}

// Programs poll on the last byte of a WRITE, so it lands last.
MaybeFault Responder::place_write(const Message& message, const Packet& packet, bool last) {
  Device& device = qp_.device();
  const auto stage = [&](size_t from, size_t count) {
    return device.regions.stage(qp_.spec().pd, {&message.target, 1}, message.received_bytes + from,
                                packet.payload.subspan(from, count), key_use::kPeerWrite,
                                device.scatter);
  };
  const size_t size = packet.payload.size();
  if (!last || size == 0) return stage(0, size);
  if (auto problem = stage(0, size - 1)) return problem;
  device.scatter.separate();
  return stage(size - 1, 1);
}

void Responder::complete_receive(const Packet& packet, const OperationTraits& traits,
                                 uint64_t length) {
  const bool datagram = packet.transport == Transport::kUd;
  completions_.push_back(
      {.header = gdma::cqe_header::Type::put(cqe_type_of(packet.transport, traits)),
       .detail = static_cast<uint32_t>(length),
       .serial = gdma::cqe_serial::Value::put(datagram ? packet.source_qp : packet.psn),
       .operand = traits.immediate || traits.invalidate ? packet.immediate : 0,
       .wqe_start_bytes = queue_.next()});
  queue_.take();
  queue_.finish();
}

}  // namespace mana::sim
