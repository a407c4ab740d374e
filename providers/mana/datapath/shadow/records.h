// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Shadow queues. The adapter knows no wr_id and reports RC sends only as progress, so software
// keeps a record of every request. The posting thread writes a record and then publishes its index
// (release); the polling thread retires records and then publishes its own. Each index has one
// writer and lives in that writer's cache line.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "gdma/cqe.h"
#include "gdma/serial.h"
#include "providers/mana/datapath/base/opcodes.h"

namespace mana {

class FmrState;

// Indices are free-running. They start just below their wrap so that every test crosses it.
inline constexpr uint32_t kFirstRecordIndex = -32u;

// A view of a power-of-two number of records.
template <class Record>
class Records {
 public:
  Records() = default;
  explicit Records(std::span<Record> memory)
      : first_(memory.data()), mask_(uint32_t(memory.size()) - 1) {}

  uint32_t slot_of(uint32_t index) const { return index & mask_; }
  // How many records lie side by side from this one on.
  uint32_t adjacent_from(uint32_t index) const { return (~index & mask_) + 1; }
  MANA_INLINE Record& operator[](uint32_t index) const { return first_[index & mask_]; }

 private:
  Record* first_ = nullptr;
  uint32_t mask_ = 0;
};

// One per request of ibv_post_send, in posting order. A memory-management request has one too: it
// takes no PSN, so its last PSN is that of the request before it. One that needs nothing of the
// adapter has neither WQE nor MmRecord, and so completes as soon as all before it have.
struct SendRecord {
  uint64_t wr_id;
  uint32_t request;  // the WQE's request word, but with the last packet's PSN
  uint32_t length;
  uint32_t end_bytes;         // where the next WQE starts in the send ring
  uint32_t read_start_bytes;  // READ only: its WQE in the requester RQ
  uint64_t padding;           // to a power of two, which a shift can index

  MANA_INLINE const Opcode& opcode() const {
    return kOpcodesByType[size_t(gdma::send_request::Type::get(request))];
  }
  MANA_INLINE ibv_wc_opcode completion() const {
    return ibv_wc_opcode(kCompletionsByType[size_t(gdma::send_request::Type::get(request))]);
  }
  bool signaled() const { return gdma::send_request::Signaled::get(request); }
  gdma::Psn last_psn() const { return gdma::Psn::from_top_bits(request); }
  MANA_INLINE bool is_signaled_and_ends_at(gdma::Psn psn) const {
    using namespace gdma::send_request;
    return (request & (Serial::kMask | Signaled::kMask)) == (psn.top_bits() | Signaled::kMask);
  }
  bool acknowledged_by(gdma::Psn psn) const { return psn.reached_top_bits(request); }
};

// One per request in the memory-management queue (MMQ); the record with index i has FSN i + 1.
struct MmRecord {
  FmrState* fmr;  // null unless the key is that of an FMR in the QP's PD
  uint32_t generation;
  uint32_t send_index;  // of its SendRecord
  gdma::Psn prior_psn;  // of the last packet that was posted before it
  bool registers;
  bool fenced;
  bool signaled;
};

// Counts the signaled requests since the QP was reset, in units of their flag.
class SignaledCount {
 public:
  static constexpr uint32_t kFlag = gdma::send_request::Signaled::kMask;

  MANA_INLINE void count(uint32_t request = kFlag) { flags_ += request & kFlag; }
  // The count then matches no other until the QP is reset.
  void spoil() { flags_ |= 1; }
  bool is_one_more_than(SignaledCount other) const { return flags_ - other.flags_ == kFlag; }

 private:
  uint32_t flags_ = 0;
};

// How far the poster has come.
struct Posted {
  std::atomic<uint32_t> index{kFirstRecordIndex};
};
// It stores the index last, so a poller that loads the index first finds the rest at least as new.
struct SendsPosted : Posted {
  std::atomic<gdma::Psn> next_psn{};
  std::atomic<SignaledCount> signaled{};
  std::atomic<uint32_t> mm_count{0};
};

// What a receive's CQE says.
struct Arrival {
  uint32_t length;
  uint32_t operand;
  uint32_t source_qp : 24;
  gdma::CqeType type : 8;
};

struct RecvRecord {
  uint64_t wr_id;
  uint32_t start_bytes;  // of its WQE, by which its CQE names it
  Arrival arrival;       // the poller's, for a CQE that was read before its turn
  uint64_t padding;
};

}  // namespace mana
