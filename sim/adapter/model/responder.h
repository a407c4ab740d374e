// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <optional>
#include <vector>

#include "gdma/cqe.h"
#include "sim/adapter/model/work_queue.h"
#include "sim/adapter/opcodes.h"
#include "sim/adapter/status.h"

namespace mana::sim {

class Qp;

// Executes the peer's requests (responder.cpp), and answers them (responder_replies.cpp).
class Responder {
 public:
  explicit Responder(Qp& qp);

  void start(Psn first) {
    expected_ = first;
    last_executed_ = first - 1;
  }

  // Requests take effect on memory, the CQ and the wire only at settle().
  void receive(const Packet& packet);
  void settle();
  // Sends one burst of READ responses, and returns its size.
  uint64_t answer_reads();

  WorkQueue& queue() { return queue_; }
  void describe(QpStatus& status) const;

 private:
  // A SEND or WRITE whose first packet has come.
  struct Message {
    Family family;
    Sge target;  // of a WRITE
    uint64_t received_bytes = 0;
  };
  struct Read {
    Sge source;
    Psn first_psn;
    uint32_t packets;
    Ssn msn;
    bool repeated;
    uint32_t sent_packets = 0;

    Psn end_psn() const { return first_psn + packets; }
  };
  // A packet whose data waits in the device's scatter list, labelled with its index in staged_.
  struct Staged {
    Psn psn;
    bool write;
    size_t earlier_completions;
  };
  struct Rejection {
    Fault fault;
    Psn psn;
  };

  void receive_reliable(const Packet& packet, const OperationTraits& traits);
  void receive_unreliable(const Packet& packet, const OperationTraits& traits);
  void receive_datagram(const Packet& packet, const OperationTraits& traits);
  bool has_receive();
  MaybeFault check_request(const Packet& packet, const OperationTraits& traits) const;
  MaybeFault execute(const Packet& packet, const OperationTraits& traits);
  void begin_staging(Psn psn, bool write);
  MaybeFault fetch_receive();
  MaybeFault place_send(std::span<const std::byte> data, uint64_t offset);
  MaybeFault place_write(const Message& message, const Packet& packet, bool last);
  void complete_receive(const Packet& packet, const OperationTraits& traits, uint64_t length);

  MaybeFault queue_read(const Packet& packet, bool repeated);
  void emit_responses(Read& read, std::span<const std::byte> data);
  void commit();
  void reject(Fault fault, Psn psn);
  void reply_if_idle();
  void send_reply(uint8_t reply_syndrome, Psn psn);

  Qp& qp_;
  WorkQueue queue_;
  Psn expected_;
  // Of a SEND or WRITE, and what an ACK names. A READ is answered only by its data: Linux's rxe
  // takes an ACK with a READ's PSN for its completion, even if the data was lost.
  Psn last_executed_;
  Ssn msn_;
  std::optional<Message> message_;
  std::vector<Staged> staged_;
  std::vector<gdma::Cqe> completions_;  // due once the staged data is in memory

  // A reply must not overtake the responses to earlier READs, so each waits for them.
  std::vector<Read> reads_;  // by PSN
  bool ack_due_ = false;
  std::optional<uint8_t> nak_due_;
  std::optional<Rejection> rejection_;
  bool gap_reported_ = false;
  std::vector<std::span<const std::byte>> parts_;  // of the burst that is being sent

  uint64_t received_messages_ = 0;
  uint64_t received_bytes_ = 0;
};

}  // namespace mana::sim
