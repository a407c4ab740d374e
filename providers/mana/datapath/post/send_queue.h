// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Posting sends. A request is checked in full, then written to its ring and its shadow queue, and a
// whole list is published at once, with one doorbell per ring.
//
// The rings are sized for the QP's depth, so a free record means room in them too. Room for records
// and PSNs is found ahead and kept as one limit, so a plain request (one SGE, one packet, no
// special flag) needs a single comparison and runs in a loop that calls nothing.
#pragma once

#include <cerrno>

#include "providers/mana/datapath/base/spin_lock.h"
#include "providers/mana/datapath/poll/notifier.h"
#include "providers/mana/datapath/post/gate.h"
#include "providers/mana/datapath/post/mm_queue.h"
#include "providers/mana/datapath/post/send_wqe.h"
#include "providers/mana/datapath/post/slots.h"
#include "providers/mana/datapath/shadow/send_tracker.h"

namespace mana {

class alignas(cpu::kCacheLineBytes) SendQueue {
  // What every request moves.
  struct Cursor {
    uint32_t index = kFirstRecordIndex;
    uint32_t head_bytes = 0;
    gdma::Psn psn;
  };

  // What only READs and memory-management requests move.
  struct SideCursor {
    uint32_t unrung_reads = 0;
    uint32_t unrung_mm = 0;
    uint32_t ssn_offset = 1 - kFirstRecordIndex;  // from a record's index to its SSN
    uint32_t read_head_bytes = 0;
    uint32_t mm_count = 0;
    uint16_t rsn = 1;
    bool after_mm = false;
  };

 public:
  struct Config {
    SendTracker::Config tracker;
    Format format;
    WorkRing ring;       // holds `depth` WQEs of `max_sges`
    WorkRing read_ring;  // may hold fewer
    MmQueue::Config mmq;
    Slots slots;
    uint32_t depth;
    uint32_t max_sges;
    uint32_t max_read_sges;
    uint32_t max_message_bytes;
    bool signal_all;
    Notifier& notifier;
    bool shared;
  };

  explicit SendQueue(const Config& config);

  // As ibv_post_send. F must be the queue's format, here and below.
  template <Format F>
  MANA_INLINE int post(ibv_send_wr* wr, ibv_send_wr** bad_wr) {
    if (!wr) [[unlikely]] {
      return 0;
    }
    lock_.lock();
    wr = push_plain_run<F>(wr);
    if (wr) [[unlikely]] {
      return finish_post<F>(wr, bad_wr);
    }
    publish<F>();
    lock_.unlock();
    return 0;
  }

  // A transaction holds the lock from begin() to commit() or abort(), and posts all or nothing.
  struct Checkpoint {
    Cursor cursor;
    SideCursor side;
  };
  MANA_INLINE void begin(Checkpoint& checkpoint) {
    lock_.lock();
    checkpoint = {cursor_, side_};
  }
  template <Format F>
  MANA_INLINE int push(const ibv_send_wr& wr) {
    Cursor cursor = cursor_;
    if (!try_push_plain<F>(cursor, wr)) return push_any<F>(wr);
    cursor_ = cursor;
    return 0;
  }
  // Copies data for the next request, which then names it by the SGE.
  int stage_inline(std::span<const ibv_data_buf> buffers, ibv_sge& sge);
  template <Format F>
  MANA_INLINE void commit() {
    if (unpublished() != 0) publish<F>();
    lock_.unlock();
  }
  void abort(const Checkpoint& checkpoint);

  SendTracker& tracker() { return tracker_; }
  uint32_t max_sges() const { return max_sges_; }

  // The QP's state changes; see QueuePair.
  void open(gdma::Psn first_psn, uint32_t mtu_bytes);
  void set_qkey(uint32_t qkey) { qkey_.store(qkey, std::memory_order_relaxed); }
  void fail() { gate_.set(Gate::kFailed); }
  void alert_if_busy();
  void close();
  void rewind();

 private:
  // A request that has passed all checks.
  struct Request {
    gdma::WqeType type;
    uint32_t send_flags;  // within kWqeSendFlags
    uint32_t length;
    uint32_t packets;
    SgeList sges;
    bool after_mm;
  };

  // Returns the first request that is not plain, or for which no room is known.
  template <Format F>
  MANA_INLINE ibv_send_wr* push_plain_run(ibv_send_wr* wr) {
    Cursor cursor = cursor_;
    while (wr && try_push_plain<F>(cursor, *wr)) wr = wr->next;
    cursor_ = cursor;
    return wr;
  }

  template <Format F>
  MANA_INLINE bool try_push_plain(Cursor& cursor, const ibv_send_wr& wr) {
    using enum gdma::WqeType;
    constexpr uint32_t kPlainFlags =
        F == Format::kExtendedRc ? kWqeSendFlags & ~IBV_SEND_FENCE : kWqeSendFlags;
    if (F == Format::kUd || cursor.index == index_limit_ || wr.num_sge != 1) [[unlikely]] {
      return false;
    }
    const uint32_t flags = wr.send_flags | forced_flags_;
    const uint32_t length = wr.sg_list->length;
    if (flags & ~kPlainFlags || length > mtu_bytes_) [[unlikely]] {
      return false;
    }
    const SgeList sge(wr.sg_list, 1);
    if (wr.opcode == IBV_WR_RDMA_WRITE) {
      write<F>(cursor, wr, {kWrite, flags, length, 1, sge});
    } else if (wr.opcode == IBV_WR_SEND) {
      write<F>(cursor, wr, {kSend, flags, length, 1, sge});
    } else if (F != Format::kUc && wr.opcode == IBV_WR_RDMA_READ &&
               side_.read_head_bytes != read_limit_bytes_) {
      write<F>(cursor, wr, {kRead, flags, length, 1, sge});
    } else if (wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
      write<F>(cursor, wr, {kWriteImm, flags, length, 1, sge});
    } else if (wr.opcode == IBV_WR_SEND_WITH_IMM) {
      write<F>(cursor, wr, {kSendImm, flags, length, 1, sge});
    } else {
      return false;
    }
    return true;
  }

  template <Format F>
  MANA_INLINE void write(Cursor& cursor, const ibv_send_wr& wr, const Request& request) {
    using namespace gdma;
    SendWqe wqe{.type = request.type,
                .request = cursor.psn.top_bits() + request_flags(request.send_flags) +
                           uint32_t(request.type),
                .ssn = Ssn(cursor.index + side_.ssn_offset),
                .length = request.length,
                .sges = request.sges};
    if constexpr (F == Format::kExtendedRc) set_fences(wqe, request);

    SendRecord& record = records_[cursor.index];
    record.wr_id = wr.wr_id;
    record.request = wqe.request + Psn(request.packets - 1).top_bits();
    record.length = request.length;
    if (request.type == WqeType::kRead) {
      record.read_start_bytes = side_.read_head_bytes;
      write_read_destination<F>(cursor.psn, wqe);
    }

    if constexpr (F == Format::kExtendedRc) {
      cursor.head_bytes +=
          send_wqe::store_extended(ring_, cursor.head_bytes, shared_header_, fixed_bytes_, wqe, wr);
    } else if constexpr (F == Format::kUd) {
      cursor.head_bytes += write_datagram(wqe, wr);
    } else {
      if constexpr (F == Format::kLegacyRc) newest_bytes_ = cursor.head_bytes;
      cursor.head_bytes +=
          send_wqe::store_legacy(ring_, cursor.head_bytes, shared_header_, wqe, wr);
    }
    record.end_bytes = cursor.head_bytes;
    cursor.psn += request.packets;
    ++cursor.index;
  }

  // A READ is two WQEs: its list goes to the requester RQ, and the request keeps only the length.
  template <Format F>
  MANA_INLINE void write_read_destination(gdma::Psn first_psn, SendWqe& wqe) {
    constexpr bool kExtended = F == Format::kExtendedRc;
    const uint64_t oob = gdma::word_pair(first_psn.raw(), kExtended ? wqe.ssn.raw() : 0);
    side_.read_head_bytes += read_ring_.store_scatter_wqe(
        side_.read_head_bytes, gdma::wqe_header::CheckSn::kMask, oob, std::exchange(wqe.sges, {}));
    ++side_.unrung_reads;
    if constexpr (kExtended) wqe.rsn = side_.rsn++;
  }

  // In the extended format the request word's fence bit means "wait for the MMQ". The header asks
  // to wait for READs: by its fence bit alone, or by the extended one if the MMQ is waited for too.
  MANA_INLINE void set_fences(SendWqe& wqe, const Request& request) const {
    using namespace gdma;
    const bool after_reads = request.send_flags & IBV_SEND_FENCE;
    if (!after_reads && !request.after_mm) return;
    wqe.header_fences =
        wqe_header::Fence::kMask | wqe_header::FenceExtended::put(after_reads && request.after_mm);
    wqe.request =
        (wqe.request & ~send_request::Fence::kMask) | send_request::Fence::put(request.after_mm);
    if (request.after_mm) wqe.next_fsn = Fsn(side_.mm_count + 1).raw();
  }

  template <Format F>
  MANA_INLINE void publish() {
    if (side_.unrung_reads != 0 || (F == Format::kExtendedRc && side_.unrung_mm != 0)) {
      return publish_all_rings<F>();
    }
    if (gate_.publish(posted_.index, cursor_.index)) [[likely]] {
      ring_send_doorbell<F>();
    } else {
      notifier_.alert(tracker_);
    }
  }

  template <Format F>
  MANA_INLINE void ring_send_doorbell() const {
    if constexpr (F == Format::kLegacyRc) {
      std::atomic_ref(rollback_->right_units)
          .store(newest_bytes_ / gdma::kUnitBytes, std::memory_order_release);
    }
    doorbell_.ring(gdma::doorbell::kSendQueue,
                   gdma::doorbell::work_queue(ring_.id(), cursor_.head_bytes));
  }

  uint32_t unpublished() const {
    return cursor_.index - posted_.index.load(std::memory_order_relaxed);
  }

  template <Format F>
  int finish_post(ibv_send_wr* wr, ibv_send_wr** bad_wr);
  template <Format F>
  int push_any(const ibv_send_wr& wr);
  template <Format F>
  void publish_all_rings();
  int push_mm(const ibv_send_wr& wr, uint32_t send_flags);
  uint32_t write_datagram(const SendWqe& wqe, const ibv_send_wr& wr) const;
  void ring_counted_reads(uint32_t first_index, uint32_t count) const;

  uint32_t packets_of(uint32_t length) const;
  int reserve(uint32_t packets);
  bool reserve_read(uint32_t wqe_bytes);
  void set_mtu(uint32_t mtu_bytes);

  // All that a plain request touches fills two cache lines, which the poller only reads.
  SpinLock lock_;
  Gate gate_;
  Format format_;
  Cursor cursor_;
  uint32_t index_limit_ = kFirstRecordIndex;  // up to here, requests of one packet fit
  uint32_t newest_bytes_ = 0;
  SendsPosted posted_;
  SideCursor side_;
  uint32_t forced_flags_;
  uint32_t mtu_bytes_ = 0;
  uint64_t shared_header_ = 0;
  WorkRing ring_;
  Records<SendRecord> records_;
  DoorbellPage doorbell_;
  gdma::RollbackArea* rollback_;
  uint32_t fixed_bytes_;
  uint32_t read_limit_bytes_ = 0;  // up to here, the requester RQ is free

  WorkRing read_ring_;
  uint32_t depth_;
  uint32_t max_sges_;
  uint32_t max_read_sges_;
  uint32_t max_message_bytes_;
  uint32_t mtu_shift_ = 0;
  std::atomic<uint32_t> qkey_{0};
  Slots slots_;
  MmQueue mmq_;
  Notifier& notifier_;
  SendTracker tracker_;
};

}  // namespace mana
