// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Matches receive CQEs with posted receives, which the adapter consumes in order.
#pragma once

#include <endian.h>

#include <optional>

#include "providers/mana/datapath/shadow/fmr_state.h"
#include "providers/mana/datapath/shadow/tracker.h"

namespace mana {

class alignas(cpu::kCacheLineBytes) RecvTracker : public Tracker {
 public:
  static constexpr Side kSide = kRecv;

  struct Config : Tracker::Config {
    std::span<RecvRecord> records;
    const FmrKeys* fmr_keys;  // null unless the QP's PD can hold FMRs
  };

  RecvTracker(const Config& config, const Posted& posted);

  // This needs no lock, since a closed tracker belongs to the thread that modifies the QP.
  void start() { set_mode(Mode::kRunning); }
  // Drops all records. No CQE for the QP may remain in the rings.
  void reset();

  // The poster or a state change has asked for a look.
  void follow_alert() { allow_flush_if_stopped(); }

  // What apply() and serve() do with a message, for a tracker that takes_directly() and has nothing
  // else to report. Returns false, and does nothing, for any other CQE.
  MANA_INLINE bool try_take_message(const gdma::Cqe& cqe, ibv_wc& wc) {
    using enum gdma::CqeType;
    const gdma::CqeType type = gdma::cqe_header::Type::get(cqe.header);
    const uint32_t index = tail();
    if (MANA_UNLIKELY((type != kSend && type != kWriteImm && type != kSendImm) ||
                      !names(cqe, index)))
      return false;
    complete(records_[index].wr_id, {cqe.detail, cqe.operand, 0, type}, wc);
    retire_up_to(index + 1);
    return true;
  }

  // Any CQE of this side. Returns false if it was dropped.
  bool apply(const gdma::Cqe& cqe, QueueName name);

  // Reports what has arrived or is flushed. Returns false if `out` was too small.
  bool serve(Completions& out);

  uint32_t count_completions() const { return may_flush() ? posted_index() - tail() : arrivals_; }

  // For a source whose receives are buffers of the provider's, each with its address as its wr_id.
  // A failed message is not retired, so that the QP's move to ERR finds work and alerts the CQ.
  using Tracker::may_flush;
  uint32_t arrivals() const { return arrivals_; }
  MANA_INLINE std::span<const std::byte> oldest_message() const {
    const RecvRecord& record = records_[tail()];
    const bool copied = record.arrival.type != gdma::CqeType::kWriteImm;
    return {reinterpret_cast<const std::byte*>(record.wr_id), copied ? record.arrival.length : 0};
  }
  // What apply() and report_oldest_message() do with a SEND that has no older message before it.
  // `place` is given the message and sets the wr_id, and returns false to leave the CQE alone.
  template <class Place>
  MANA_INLINE bool try_place_message(const gdma::Cqe& cqe, ibv_wc& wc, Place place) {
    using enum gdma::CqeType;
    const gdma::CqeType type = gdma::cqe_header::Type::get(cqe.header);
    const uint32_t index = tail();
    if (MANA_UNLIKELY((type != kSend && type != kSendImm) || arrivals_ != 0 || !names(cqe, index)))
      return false;
    const std::span message(reinterpret_cast<const std::byte*>(records_[index].wr_id), cqe.detail);
    complete(0, {cqe.detail, cqe.operand, 0, type}, wc);
    if (MANA_UNLIKELY(!place(message, wc.wr_id))) return false;
    retire_up_to(index + 1);
    return true;
  }
  MANA_INLINE void report_oldest_message(uint64_t wr_id, ibv_wc& wc) {
    const uint32_t index = tail();
    complete(wr_id, records_[index].arrival, wc);
    --arrivals_;
    retire_up_to(index + 1);
  }
  // Drops the later messages too, as an adapter would not have accepted them.
  void fail_oldest_message() {
    arrivals_ = 0;
    set_mode(Mode::kErrorSeen);
  }
  // Why the adapter refused a message, if that is what failed the QP.
  std::optional<ibv_wc_status> refusal() const {
    const ibv_wc_status status = failing_status();
    if (status == IBV_WC_LOC_LEN_ERR || status == IBV_WC_REM_INV_REQ_ERR) return status;
    return {};
  }
  ibv_wc report_failed_message(uint64_t wr_id, ibv_wc_status status);

 private:
  // Whether the CQE is for the receive with this index.
  MANA_INLINE bool names(const gdma::Cqe& cqe, uint32_t index) const {
    return index != posted_index() &&
           (cqe.wqe_start_bytes ^ records_[index].start_bytes) < gdma::kUnitBytes;
  }

  MANA_INLINE void complete(const uint64_t& wr_id, const Arrival& arrival, ibv_wc& wc) const {
    using enum gdma::CqeType;
    const gdma::CqeType type = arrival.type;
    report_success(wc, wr_id, IBV_WC_RECV, arrival.length);
    if (MANA_LIKELY(type == kSend)) return;
    if (type == kWriteImm) wc.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
    if (type == kSendImm || type == kWriteImm || type == kDatagramImm) {
      wc.imm_data = htobe32(arrival.operand);
      wc.wc_flags = IBV_WC_WITH_IMM;
    } else if (type == kSendInv) {
      wc.invalidated_rkey = arrival.operand;
      wc.wc_flags = IBV_WC_WITH_INV;
    }
    if (type == kDatagram || type == kDatagramImm) {
      wc.src_qp = arrival.source_qp;
      wc.wc_flags |= IBV_WC_GRH;
    }
  }

  bool expects(gdma::CqeType type) const;

  uint32_t arrivals_ = 0;  // records from the tail on that hold their Arrival
  Records<RecvRecord> records_;
  const FmrKeys* fmr_keys_;
};

}  // namespace mana
