// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The responder's side of acknowledgements, READ responses and NAKs.
#include <algorithm>

#include "sim/adapter/model/qp.h"
#include "sim/adapter/model/responder.h"

namespace mana::sim {
namespace {

uint8_t nak_of(VendorError code) {
  switch (code) {
    case VendorError::kRxOpReq:
    case VendorError::kRxMsgLenOverflow:
      return syndrome::kInvalidRequest;
    case VendorError::kRxAtbRkeyMisconfig:
    case VendorError::kRxAtbRkeyAddrRight:
    case VendorError::kRxAtbRkeyAddrRange:
      return syndrome::kAccessError;
    default:
      return syndrome::kOperationError;
  }
}

}  // namespace

void Responder::settle() {
  commit();
  reply_if_idle();
}

// Puts the staged data into memory, then completes the receives that it filled.
void Responder::commit() {
  std::optional<Rejection> rejection;
  if (const auto failure = qp_.device().scatter.finish()) {
    const Staged& failed = staged_[failure->label];
    completions_.resize(failed.earlier_completions);
    rejection = {(failed.write ? key_use::kPeerWrite : key_use::kReceive).unmapped(*failure),
                 failed.psn};
  }
  for (const gdma::Cqe& cqe : completions_) qp_.complete(QueueRole::kRecv, cqe);
  completions_.clear();
  staged_.clear();
  if (rejection) rejection_ = std::move(rejection);
}

// The QP fails once the READs before `psn` are answered. A failure of earlier data takes priority.
void Responder::reject(Fault fault, Psn psn) {
  rejection_ = {std::move(fault), psn};
  settle();
}

void Responder::reply_if_idle() {
  if (rejection_) {
    const Psn rejected = rejection_->psn;
    std::erase_if(reads_, [&](const Read& read) { return !rejected.reached(read.end_psn()); });
  }
  if (!reads_.empty()) return qp_.wake_responder();

  if (rejection_) {
    const auto& [fault, psn] = *rejection_;
    if (qp_.is_reliable() && fault.blame != Fault::Blame::kNobody)
      send_reply(nak_of(fault.code), psn);
    qp_.fail(QueueRole::kRecv, fault, psn.raw());
  } else if (nak_due_) {
    send_reply(*nak_due_, expected_);
  } else if (ack_due_) {
    send_reply(syndrome::kAck, last_executed_);
  }
  nak_due_.reset();
  ack_due_ = false;
}

void Responder::send_reply(uint8_t reply_syndrome, Psn psn) {
  Packet packet = qp_.packet_to_peer();
  packet.operation = Operation::kAcknowledge;
  packet.psn = psn.raw();
  packet.syndrome = reply_syndrome;
  packet.msn = msn_.raw();
  qp_.device().send(qp_.port(), packet);
}

MaybeFault Responder::queue_read(const Packet& packet, bool repeated) {
  const Read read{.source = {packet.remote_address, packet.rkey, packet.dma_length},
                  .first_psn = Psn(packet.psn),
                  .packets = packets_of(packet.dma_length, qp_.attributes().mtu_bytes),
                  .msn = repeated ? msn_ : msn_ + 1,
                  .repeated = repeated};
  Device& device = qp_.device();
  if (auto problem = device.regions.check(qp_.spec().pd, {&read.source, 1}, key_use::kPeerRead)) {
    return problem;
  }
  // Late copies of finished READs may take room too. Past that, the requester has to retry.
  const size_t room = 4 * size_t{device.config.limits.max_rd_atomic};
  if (reads_.size() >= room) return {};

  if (!repeated) {
    reads_.push_back(read);
    expected_ = read.end_psn();
    msn_ = read.msn;
    ++qp_.port().counters.rx_read_requests;
    ++received_messages_;
    received_bytes_ += read.source.length;
  } else if (qp_.attributes().access & kRemoteRead &&
             read.packets <= expected_.since(read.first_psn)) {
    std::erase_if(reads_, [&](const Read& other) { return other.end_psn() == read.end_psn(); });
    const auto later = std::ranges::find_if(
        reads_, [&](const Read& other) { return other.first_psn.reached(read.first_psn); });
    reads_.insert(later, read);
  }
  return {};
}

uint64_t Responder::answer_reads() {
  Device& device = qp_.device();
  const uint32_t mtu_bytes = qp_.attributes().mtu_bytes;
  uint32_t packets_left = std::min(kBurstPackets, kBurstBytes / mtu_bytes);
  std::span<std::byte> room = device.burst_buffer();

  // One part for each READ from the oldest on, up to the first that cannot be read.
  parts_.clear();
  MaybeFault problem;
  for (const Read& read : reads_) {
    if (packets_left == 0) break;
    const uint32_t packets = std::min(read.packets - read.sent_packets, packets_left);
    const uint32_t offset = read.sent_packets * mtu_bytes;
    const std::span data = room.first(std::min(packets * mtu_bytes, read.source.length - offset));
    device.gather.set_label(parts_.size());
    device.gather.separate();
    problem = device.regions.stage(qp_.spec().pd, {&read.source, 1}, offset, data,
                                   key_use::kPeerRead, device.gather);
    if (problem) break;
    parts_.emplace_back(data);
    room = room.subspan(data.size());
    packets_left -= packets;
  }
  if (const auto failure = device.gather.finish()) {
    parts_.resize(failure->label);
    problem = key_use::kPeerRead.unmapped(*failure);
  }

  for (size_t i = 0; i < parts_.size(); ++i) emit_responses(reads_[i], parts_[i]);
  if (problem) {
    Read& failed = reads_[parts_.size()];
    if (!failed.repeated) rejection_ = {*problem, failed.first_psn + failed.sent_packets};
    failed.sent_packets = failed.packets;
  }
  std::erase_if(reads_, [](const Read& read) { return read.sent_packets == read.packets; });
  reply_if_idle();
  return kBurstBytes - room.size();
}

void Responder::emit_responses(Read& read, std::span<const std::byte> data) {
  Packet packet = qp_.packet_to_peer();
  do {
    const bool first = read.sent_packets == 0;
    const bool last = read.sent_packets + 1 == read.packets;
    packet.operation = kReadResponses.at(first, last);
    packet.psn = (read.first_psn + read.sent_packets++).raw();
    packet.syndrome = first || last ? syndrome::kAck : 0;
    packet.msn = first || last ? read.msn.raw() : 0;
    packet.payload = data.first(std::min<size_t>(data.size(), qp_.attributes().mtu_bytes));
    data = data.subspan(packet.payload.size());
    qp_.device().send(qp_.port(), packet);
  } while (!data.empty());
}

}  // namespace mana::sim
