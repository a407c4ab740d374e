// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A tracker is the polling end of one side of a QP: it applies that side's CQEs to its shadow queue
// and turns finished records into work completions. Its CQ's lock guards it, except where noted.
#pragma once

#include <utility>

#include "providers/mana/datapath/base/list.h"
#include "providers/mana/datapath/shadow/records.h"
#include "providers/mana/datapath/shadow/status.h"

namespace mana {

// The part of the caller's array that is still free.
struct Completions {
  ibv_wc* next;
  ptrdiff_t room;

  bool full() const { return room == 0; }
  MANA_INLINE ibv_wc& take() {
    --room;
    return *next++;
  }
};

// A work queue as a CQE's trailer names it.
struct QueueName {
  uint32_t bits;

  static constexpr QueueName sq(uint32_t id) { return {id | gdma::cqe_trailer::IsSq::put(true)}; }
  static constexpr QueueName rq(uint32_t id) { return {id}; }
  static constexpr QueueName in(uint32_t trailer) {
    return {trailer & (gdma::cqe_trailer::QueueId::kMask | gdma::cqe_trailer::IsSq::kMask)};
  }
  static constexpr QueueName none() { return {~0u}; }
  // The name under which a tracker with a source takes CQEs directly. No trailer has it.
  constexpr QueueName for_source() const { return {bits | 1u << 31}; }

  constexpr uint32_t id() const { return gdma::cqe_trailer::QueueId::get(bits); }
  constexpr bool is_sq() const { return gdma::cqe_trailer::IsSq::get(bits); }
  constexpr bool operator==(const QueueName&) const = default;
  constexpr bool same_qp(QueueName other) const {
    return (bits ^ other.bits) <= gdma::kQueueRoleMask;
  }
};

// Told, without the CQ's lock, that the adapter reported an error, so that it can move the QP to
// ERR. It must not wait for a lock, and is told again until it has.
struct FailureHandler {
  void (*call)(void* owner);
  void* owner;
};

// Makes a tracker's completions in its place, for the verbs that run in software. It is called
// under the CQ's lock. No function is pure, since that would need libstdc++.
class CompletionSource {
 public:
  // Returns false if `out` was too small, and is then called again by a later poll.
  virtual bool serve(Completions& /*out*/) { return true; }
  // A shortcut, as RecvTracker::try_take_message() is. It may change `wc` even if it returns false.
  virtual bool try_take_message(const gdma::Cqe& /*cqe*/, ibv_wc& /*wc*/) { return false; }
  virtual uint32_t count_completions() { return 0; }
  // Drops the completions that have not been polled.
  virtual void reset() {}

 protected:
  ~CompletionSource() = default;
};

// The lists of a CQ that a tracker can be on.
struct Backlog;  // it may have completions that the ring no longer shows
struct Alerted;  // another thread wants it looked at
struct Failed;   // its FailureHandler is due

class Tracker : public Link<Backlog>, public Link<Alerted>, public Link<Failed> {
 public:
  enum Side : uint8_t { kSend, kRecv };

  // The queues whose CQEs belong to this side.
  struct Queues {
    QueueName rq = QueueName::none();
    QueueName sq = QueueName::none();
    QueueName mmq = QueueName::none();
  };

  struct Config {
    uint32_t qp_num;
    Queues queues;
    FailureHandler on_failure;
    bool datagram;
  };

  Side side() const { return side_; }
  const Queues& queues() const { return queues_; }
  bool owns(QueueName name) const {
    return name == queues_.rq || name == queues_.sq || name == queues_.mmq;
  }

  // Only before the tracker meets its CQ.
  void serve_through(CompletionSource& source) {
    source_ = &source;
    commonest_ = commonest_.for_source();
  }
  CompletionSource* source() const { return source_; }

  // Whether the QP is healthy and may be rung, so that the commonest CQEs, which carry this name,
  // can skip the general path.
  bool takes_directly(QueueName name) const {
    return name.bits == direct_name_.load(std::memory_order_acquire);
  }
  bool takes_directly() const { return !takes_directly(QueueName::none()); }

  // A poll must not ring the queues of a QP that has been reset or is being destroyed. Closing the
  // tracker ends the hold.
  void hold_doorbells(bool hold) {
    doorbells_held_ = hold;
    set_mode(mode());
  }

  // These need no lock.
  uint32_t retired_index() const { return tail_.load(std::memory_order_acquire); }
  bool has_work() const { return posted_index() != retired_index(); }
  bool saw_error() const { return mode() == Mode::kErrorSeen; }
  bool stopped() const { return stopped_.load(std::memory_order_acquire); }
  // Promises that the adapter has written its last CQE for the QP and touches no more memory.
  void mark_stopped() {
    stopped_at_index_ = posted_index();
    stopped_.store(true, std::memory_order_release);
  }

  // Keeps the owner alive while its handler runs outside the lock.
  FailureHandler pin() {
    pins_.fetch_add(1, std::memory_order_relaxed);
    return handler_;
  }
  void unpin() { pins_.fetch_sub(1, std::memory_order_release); }
  bool pinned() const { return pins_.load(std::memory_order_acquire) != 0; }

 protected:
  enum class Mode : uint8_t {
    kClosed,  // the adapter has nothing to say yet
    kRunning,
    kErrorSeen,  // later CQEs are dropped
    kFlushing,   // every success has been reported
  };

  // `commonest` is the name that its direct CQEs carry, or none() if it has no such.
  Tracker(Side side, const Config& config, QueueName commonest, const Posted& posted)
      : queues_(config.queues),
        commonest_(commonest),
        handler_(config.on_failure),
        side_(side),
        datagram_(config.datagram),
        posted_(&posted),
        qp_num_(config.qp_num) {}

  const Posted& posted() const { return *posted_; }
  uint32_t posted_index() const { return posted_->index.load(std::memory_order_acquire); }
  bool datagram() const { return datagram_; }

  // The fields are stored one by one, since the compiler would build a whole ibv_wc on the stack
  // and then stall in copying it. References spare it the registers to hold them meanwhile.
  MANA_INLINE void report_success(ibv_wc& wc, const uint64_t& wr_id, ibv_wc_opcode opcode,
                                  const uint32_t& length) const {
    static_assert(IBV_WC_SUCCESS == 0);
    __builtin_memset(&wc, 0, sizeof wc);
    wc.wr_id = wr_id;
    wc.opcode = opcode;
    wc.byte_len = length;
    wc.qp_num = qp_num_;
  }
  // An error CQE can be polled after requests were posted in ERR, but is not about them.
  ibv_wc report_flushed(uint32_t index, uint64_t wr_id, ibv_wc_opcode opcode) {
    using enum gdma::VendorError;
    const bool fails = index == failing_index_ && int32_t(index - stopped_at_index_) < 0;
    const auto code = fails ? std::exchange(failing_code_, kSoftwareFlushed) : kSoftwareFlushed;
    return {.wr_id = wr_id,
            .status = status_of(code, side_ == kRecv),
            .opcode = opcode,
            .vendor_err = uint32_t(code),
            .qp_num = qp_num_};
  }

  Mode mode() const { return mode_.load(std::memory_order_acquire); }
  void set_mode(Mode mode) {
    const bool direct = mode == Mode::kRunning && !doorbells_held_ && !may_flush_;
    mode_.store(mode, std::memory_order_release);
    direct_name_.store((direct ? commonest_ : QueueName::none()).bits, std::memory_order_release);
  }

  uint32_t tail() const { return tail_.load(std::memory_order_relaxed); }
  void retire_up_to(uint32_t index) { tail_.store(index, std::memory_order_release); }

  // Only the first error of a side fails a request. A flush notice fails none.
  void fail_request(uint32_t index, gdma::VendorError code) {
    failing_index_ = index;
    failing_code_ = code;
  }
  ibv_wc_status failing_status() const { return status_of(failing_code_, side_ == kRecv); }

  // The CQ's rings must be emptied afterwards, since they hold all that preceded the stop.
  void allow_flush_if_stopped() {
    may_flush_ = stopped();
    set_mode(mode());
  }
  bool may_flush() const { return may_flush_; }

  void close() {
    set_mode(Mode::kClosed);
    stopped_.store(false, std::memory_order_relaxed);
    may_flush_ = doorbells_held_ = false;
    failing_code_ = gdma::VendorError::kSoftwareFlushed;
    retire_up_to(posted_index());
  }

 private:
  friend class RouteTable;

  // Rarely used members come first, so that the rest shares a cache line with the subclass's.
  Queues queues_;
  QueueName commonest_;
  uint32_t failing_index_ = 0;
  FailureHandler handler_;
  CompletionSource* source_ = nullptr;
  std::atomic<uint32_t> pins_{0};
  uint32_t stopped_at_index_ = 0;
  gdma::VendorError failing_code_ = gdma::VendorError::kSoftwareFlushed;
  std::atomic<bool> stopped_{false};
  bool may_flush_ = false;
  bool doorbells_held_ = false;
  std::array<Tracker*, 2> next_route_{};  // by QueueName::is_sq()
  Side side_;
  bool datagram_;
  std::atomic<Mode> mode_{Mode::kClosed};

  alignas(cpu::kCacheLineBytes) const Posted* posted_;
  std::atomic<uint32_t> direct_name_{QueueName::none().bits};
  std::atomic<uint32_t> tail_{kFirstRecordIndex};
  uint32_t qp_num_;
};

}  // namespace mana
