// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <array>
#include <memory>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "sim/adapter/config.h"
#include "sim/adapter/model/completion_queue.h"
#include "sim/adapter/model/regions.h"
#include "sim/adapter/model/timer.h"
#include "sim/adapter/status.h"
#include "sim/adapter/wire.h"

namespace mana::sim {

class Qp;

// The most that one QP sends before the next has its turn.
inline constexpr uint32_t kBurstBytes = 256 * 1024;
inline constexpr uint32_t kBurstPackets = 256;

// AMD's processors copy far more slowly to a place a few bytes further into its page than the
// source is, and programs' buffers tend to start on a page.
struct alignas(4096) BurstBuffer {
  std::array<std::byte, kBurstBytes> bytes;
};

struct Port {
  bool up = true;
  Mac mac{};
  std::vector<Gid> gids;
  Counters counters;

  bool has(const Gid& gid) const;
};

// The QPs that wait for a turn, by number. Idle QPs cost nothing.
class TurnQueue {
 public:
  // `queued` is the QP's own mark, by which an entry of a destroyed QP is told from its heir's.
  void add(uint32_t qp_number, bool& queued) {
    if (!std::exchange(queued, true)) numbers_.push(qp_number);
  }
  size_t size() const { return numbers_.size(); }
  uint32_t take() {
    const uint32_t number = numbers_.front();
    numbers_.pop();
    return number;
  }

 private:
  Fifo<uint32_t> numbers_;
};

// What all QPs share, and the loop that gives them their turns.
class Device {
 public:
  Device(const AdapterConfig& adapter_config, Clock& clock, Wire& wire, Events& listener);
  ~Device();

  bool run();
  void receive(std::span<const Packet> packets);
  std::optional<Time> next_deadline() const;
  // Every call from outside starts with read_clock() and, if it can make CQEs, ends with publish().
  void read_clock() { now_ = clock_.now(); }
  void publish();

  Time now() const { return now_; }
  Qp* find_qp(uint32_t number) const;
  bool has_port(uint32_t port) const { return port >= 1 && port <= ports.size(); }
  void send(Port& port, const Packet& packet);
  void complete(CompletionQueue& cq, uint32_t qp_number, const gdma::Cqe& cqe);
  // Holds the payload of the burst that is being sent.
  std::span<std::byte> burst_buffer() { return burst_buffer_->bytes; }

  const AdapterConfig config;
  Events& events;
  bool error_cqes = config.features.error_cqes;
  bool tracing = false;
  bool removed = false;
  std::vector<Port> ports;
  Regions regions;
  TimerQueue timers;
  TurnQueue requesters;
  TurnQueue responders;
  Gather gather;    // empty between turns
  Scatter scatter;  // likewise
  CqeWriter cqes;
  uint64_t reports_written = 0;

  IdPool send_ids;
  IdPool recv_ids;
  std::unordered_map<uint32_t, CompletionQueue> cqs;
  std::unordered_map<uint32_t, std::unique_ptr<Qp>> qps;
  std::unordered_map<uint32_t, Qp*> qps_by_send_id;
  std::set<std::pair<QueueKind, uint32_t>> ethernet_queues;

 private:
  void serve(TurnQueue& queue, uint64_t (Qp::*turn)()) const;
  void deliver(std::span<const Packet> packets) const;
  void expire_timers();
  void fail_qps_that_lost_cqes();
  void report_overflows();

  struct Suspicion {
    uint32_t cq_id;
    CompletionQueue::Report report;
  };

  Clock& clock_;
  Wire& wire_;
  Time now_{};
  std::unique_ptr<BurstBuffer> burst_buffer_;
  std::vector<CqeWriter::Loss> lost_cqes_;
  std::vector<Suspicion> suspected_overflows_;
  std::vector<std::pair<uint32_t, uint32_t>> unrung_cqs_;  // each with the QP that wrote last
};

}  // namespace mana::sim
