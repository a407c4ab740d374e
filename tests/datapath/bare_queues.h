// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A legacy RC QP and its CQ on plain memory. The test plays the adapter.
#pragma once

#include <array>
#include <vector>

#include "providers/mana/datapath/post/send_writing.h"
#include "providers/mana/datapath/queue_pair.h"

namespace mana::test {

class BareCq {
 public:
  static constexpr uint32_t kEntries = 256;

  BareCq() { queue.add_ring(ring_); }

  void write(gdma::Cqe cqe, QueueName name) {
    gdma::Cqe& slot = entries_[produced_ % kEntries];
    const uint32_t trailer = name.bits | gdma::cqe_trailer::Owner::put(produced_++ / kEntries);
    std::memcpy(&slot, &cqe, offsetof(gdma::Cqe, trailer));
    std::atomic_ref(slot.trailer).store(trailer, std::memory_order_release);
  }

  std::vector<ibv_wc> poll(int capacity) {
    std::vector<ibv_wc> completions(capacity);
    completions.resize(queue.poll(capacity, completions.data()));
    return completions;
  }

  uint64_t doorbell(uint32_t offset) {
    return std::atomic_ref(page_[offset / sizeof(uint64_t)]).load(std::memory_order_acquire);
  }
  DoorbellPage page() { return DoorbellPage(page_.data()); }

 private:
  std::array<uint64_t, gdma::doorbell::kPageBytes / sizeof(uint64_t)> page_{};
  std::array<gdma::Cqe, kEntries> entries_{};
  uint32_t produced_ = kEntries;
  CqRing ring_{entries_, 0x31, page()};

 public:
  CompletionQueue queue{true};
};

class BareQp {
  template <size_t Bytes>
  using Ring = std::array<std::byte, Bytes>;

 public:
  static constexpr uint32_t kDepth = 32;
  static constexpr uint32_t kMtuBytes = 1024;

  BareQp(BareCq& cq, uint32_t number, gdma::Psn first_psn)
      : cq_(cq), number_(number), queues(send_config(), cq.queue, recv_config(), cq.queue) {
    for (Tracker* tracker : trackers()) {
      if (!cq.queue.reserve_route(tracker->side())) throw std::bad_alloc();
      cq.queue.attach(*tracker);
    }
    queues.recv.open();
    queues.send.open(first_psn, kMtuBytes);
  }
  ~BareQp() {
    for (Tracker* tracker : trackers()) cq_.queue.detach(*tracker);
  }

  uint32_t number() const { return number_; }

  int send(uint64_t id, ibv_wr_opcode opcode, uint32_t length, bool signaled) {
    ibv_sge sge{.length = length};
    ibv_send_wr wr{.wr_id = id,
                   .sg_list = &sge,
                   .num_sge = 1,
                   .opcode = opcode,
                   .send_flags = signaled ? unsigned{IBV_SEND_SIGNALED} : 0};
    ibv_send_wr* refused = nullptr;
    return queues.send.post<Format::kLegacyRc>(&wr, &refused);
  }
  int receive(uint64_t id) {
    ibv_recv_wr wr{.wr_id = id};
    ibv_recv_wr* refused = nullptr;
    return queues.recv.post(&wr, &refused);
  }

  void acknowledge(gdma::Psn psn) {
    cq_.write({.header = uint32_t(gdma::CqeType::kPsnProgress), .serial = psn.raw()}, read_queue());
  }
  void deliver(uint32_t length) {
    cq_.write({.header = uint32_t(gdma::CqeType::kSend),
               .detail = length,
               .wqe_start_bytes = delivered_++ * gdma::kUnitBytes},
              QueueName::rq(number_));
  }
  void fail_at(gdma::Psn psn, gdma::VendorError code) {
    cq_.write({.header = uint32_t(gdma::CqeType::kError) |
                         gdma::cqe_header::VendorError::put(uint32_t(code)),
               .serial = psn.raw()},
              read_queue());
  }

 private:
  QueueName read_queue() const { return QueueName::rq(number_ | gdma::kRequesterRq); }
  std::array<Tracker*, 2> trackers() { return {&queues.send.tracker(), &queues.recv.tracker()}; }
  FailureHandler on_failure() {
    return {[](void* qp) { static_cast<BareQp*>(qp)->queues.fail([] {}); }, this};
  }

  SendQueue::Config send_config() {
    return {.tracker = {{number_, {read_queue(), QueueName::sq(number_)}, on_failure()},
                        cq_.page(),
                        send_records_,
                        {},
                        &rollback_},
            .format = Format::kLegacyRc,
            .ring = {send_ring_, number_},
            .reads = {{read_ring_, read_queue().id()}, 1},
            .depth = kDepth,
            .max_sges = 1,
            .max_message_bytes = 1 << 24,
            .notifier = cq_.queue.notifier(),
            .shared = true};
  }
  RecvQueue::Config recv_config() {
    return {.tracker = {{number_, {QueueName::rq(number_)}, on_failure()}, recv_records_},
            .ring = {recv_ring_, number_},
            .depth = kDepth,
            .max_sges = 1,
            .doorbell = cq_.page(),
            .notifier = cq_.queue.notifier(),
            .shared = true};
  }

  BareCq& cq_;
  uint32_t number_;
  uint32_t delivered_ = 0;
  Ring<4096> send_ring_{};
  Ring<4096> read_ring_{};
  Ring<4096> recv_ring_{};
  gdma::RollbackArea rollback_{};
  std::array<SendRecord, kDepth> send_records_{};
  std::array<RecvRecord, kDepth> recv_records_{};

 public:
  QueuePair queues;
};

}  // namespace mana::test
