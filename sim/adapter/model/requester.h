// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <optional>
#include <vector>

#include "sim/adapter/model/timer.h"
#include "sim/adapter/model/work_queue.h"
#include "sim/adapter/model/wqe_rules.h"
#include "sim/adapter/status.h"

namespace mana::sim {

class Qp;
enum class QueueRole : uint8_t;

// Turns send WQEs into packets (requester.cpp), and replies into progress (requester_replies.cpp).
// PSNs run: acked_ < next_psn_ <= sent_end_ <= admitted_end_.
class Requester {
 public:
  explicit Requester(Qp& qp);

  void start(Psn first);
  void stop();

  // Sends one burst, and returns how many bytes it moved or asked for.
  uint64_t transmit();
  // Replies take effect on memory and on the CQ only at settle().
  void receive(const Packet& reply);
  void settle();
  void arm(Psn psn);

  WorkQueue& send_queue() { return send_queue_; }
  WorkQueue& read_queue() { return read_queue_; }
  Psn first_unfinished() const { return acked_ + 1; }
  Ssn last_finished_ssn() const { return next_ssn_ - 1 - requests_.size(); }
  bool has_unreported_work() const { return send_queue_.has_unfinished() || unreported_progress_; }
  bool awaits_answer_to(uint64_t report) const { return unanswered_report_ == report; }
  void describe(QpStatus& status) const;

 private:
  // The window shrinks after a loss, so that going back does not waste a whole burst each time.
  static constexpr uint32_t kFullWindow = 1024;
  static constexpr uint32_t kWindowAfterLoss = 16;

  struct Request {
    WqeType type;
    uint32_t position;
    uint32_t read_position;  // of a READ's destination
    uint32_t length;
    Psn first_psn;
    uint32_t packets;

    Psn end_psn() const { return first_psn + packets; }
  };
  // Consecutive packets of one request, within a burst.
  struct Slice {
    size_t request;
    Psn first_psn;
    uint32_t packets;
    std::span<const std::byte> payload;
    Route route;  // of a datagram
  };
  // A request cannot go on. It fails once all before it have finished, and is looked at anew until
  // then.
  struct Obstacle {
    QueueRole queue;
    Fault fault;
    Psn first_psn;
  };
  using MaybeObstacle = std::optional<Obstacle>;

  MaybeObstacle plan_burst();
  MaybeObstacle admit();
  MaybeObstacle admit_read(uint32_t length);
  bool must_wait(WqeView wqe) const;
  bool awaits_mmq(WqeView wqe) const;
  SendExpectation expectation() const;
  std::span<const Sge> source_of(const Request& request) const;
  MaybeFault read_route(const Sge& address_vector, Route& route);
  Packet packet_of(const Slice& slice) const;
  void emit(const Slice& slice, bool ends_burst);
  void finish_unreliable();

  void receive_acknowledge(const Packet& reply);
  void receive_read_response(const Packet& reply);
  void wait_for_receiver(uint8_t rnr_syndrome);
  bool acknowledge_before(Psn psn);
  void advance_to(Psn end);
  bool commit();
  void fail_oldest(const Fault& fault, uint8_t nak_syndrome = 0);
  void go_back(uint32_t window);
  void recover_from_loss();
  void restart_retry_timer();
  void on_retry_timer();
  void report_if_due();
  void write_report();

  Qp& qp_;
  WorkQueue send_queue_;
  WorkQueue read_queue_;
  Fifo<Request> requests_;  // admitted and unfinished
  size_t cursor_ = 0;       // the request that holds next_psn_
  std::vector<Slice> burst_;
  bool burst_was_full_ = false;

  Psn acked_;
  Psn next_psn_;
  Psn sent_end_;
  Psn admitted_end_;
  Ssn next_ssn_{1};
  uint16_t next_rsn_ = 1;
  uint32_t reads_in_flight_ = 0;
  uint32_t window_ = kFullWindow;

  Timer retry_timer_;
  uint32_t timeouts_ = 0;  // since the last progress, like the next two
  uint32_t rnr_naks_ = 0;
  bool went_back_ = false;
  bool waiting_for_receiver_ = false;
  bool must_reread_ = false;
  bool progressed_ = false;  // since the last settle()

  Timer report_timer_;
  std::optional<Psn> armed_;
  bool ever_progressed_ = false;
  bool unreported_progress_ = false;
  std::optional<uint64_t> unanswered_report_;

  uint64_t sent_messages_ = 0;
  uint64_t sent_bytes_ = 0;
  uint64_t retransmissions_ = 0;
};

}  // namespace mana::sim
