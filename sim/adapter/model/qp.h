// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <memory>
#include <string>

#include "sim/adapter/model/device.h"
#include "sim/adapter/model/mmq.h"
#include "sim/adapter/model/requester.h"
#include "sim/adapter/model/responder.h"

namespace mana::sim {

struct QpAttributes {
  uint32_t port = 1;
  Route route;
  uint32_t mtu_bytes = 4096;
  uint32_t dest_qp = 0;
  uint32_t retry_count = 7;
  uint32_t rnr_retry = 7;
  uint32_t min_rnr_timer = 12;
  uint32_t timeout = 14;
  uint32_t access = kRemoteWrite | kRemoteRead;
  uint32_t max_rd_atomic = ~0u;
  uint32_t qkey = 0;
};

enum class QueueRole : uint8_t { kSend, kRead, kMmq, kRecv, kResponder };

// A QP's state and its ways to fail. The work is done by its requester, responder and MMQ.
class Qp {
 public:
  Qp(Device& device, QpRequest spec, const QueueIds& ids);
  Qp(const Qp&) = delete;
  ~Qp();

  Status modify(const QpChange& change);
  QpStatus status() const;

  // Each returns how many bytes it moved or asked for.
  uint64_t requester_turn();
  uint64_t responder_turn();
  void wake_requester() { device_.requesters.add(number(), requester_queued_); }
  void wake_responder() { device_.responders.add(number(), responder_queued_); }
  void receive(std::span<const Packet> packets, bool replies);

  // Stops the QP for good, with an error CQE that names `queue` and the PSN or FSN `serial`.
  void fail(QueueRole queue, const Fault& fault, uint32_t serial, uint8_t nak_syndrome = 0);
  void fail_without_cq(uint64_t cqe_address);
  void halt();  // without a word

  // Fills in the trailer.
  void complete(QueueRole queue, gdma::Cqe cqe);
  void explain(std::string_view why);
  void trace_wqe(QueueRole queue, uint32_t position, std::string_view text);
  // A packet to the peer, but for what its operation adds.
  Packet packet_to_peer() const;

  bool awaits_answer_to(uint64_t report) const {
    return state_ == QpState::kRts && engines_->requester.awaits_answer_to(report);
  }
  bool is_receiving() const { return state_ == QpState::kRtr || state_ == QpState::kRts; }
  bool is_reliable() const { return spec_.transport == Transport::kRc; }
  uint32_t number() const { return ids_.recv; }
  QpState state() const { return state_; }
  const QpRequest& spec() const { return spec_; }
  const QueueIds& ids() const { return ids_; }
  const QpAttributes& attributes() const { return attributes_; }
  Device& device() const { return device_; }
  Port& port() const { return device_.ports[attributes_.port - 1]; }
  CompletionQueue& send_cq() const { return send_cq_; }
  Requester& requester() const { return engines_->requester; }
  Responder& responder() const { return engines_->responder; }
  Mmq& mmq() const { return engines_->mmq; }

 private:
  // All that RESET forgets.
  struct Engines {
    explicit Engines(Qp& qp) : requester(qp), responder(qp), mmq(qp) {}
    Requester requester;
    Responder responder;
    Mmq mmq;
  };

  uint32_t id_of(QueueRole queue) const;
  bool accepts(const Packet& packet) const;
  void complete_with_error(QueueRole queue, VendorError code, uint32_t serial,
                           uint8_t nak_syndrome);
  void announce_flush(bool send_side, bool recv_side);

  Device& device_;
  const QpRequest spec_;
  const QueueIds ids_;
  CompletionQueue& send_cq_;
  CompletionQueue& recv_cq_;
  QpState state_ = QpState::kReset;
  QpAttributes attributes_;
  std::string failure_;
  bool requester_queued_ = false;
  bool responder_queued_ = false;
  std::unique_ptr<Engines> engines_;
};

}  // namespace mana::sim
