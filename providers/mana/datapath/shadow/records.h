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
#include "gdma/wqe.h"
#include "providers/mana/datapath/base/cpu.h"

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

  gdma::WqeType type() const { return gdma::send_request::Type::get(request); }
  bool signaled() const { return gdma::send_request::Signaled::get(request); }
  gdma::Psn last_psn() const { return gdma::Psn::from_top_bits(request); }
  bool manages_memory() const { return request & kManagesMemory; }
  MANA_INLINE bool is_signaled_transfer_ending_at(gdma::Psn psn) const {
    using namespace gdma::send_request;
    return (request & (Serial::kMask | Signaled::kMask | kManagesMemory)) ==
           (psn.top_bits() | Signaled::kMask);
  }

  // The bit of the type that tells the MMQ's requests from the rest.
  static constexpr uint32_t kManagesMemory = 8;
  static_assert(uint32_t(gdma::WqeType::kRead) < kManagesMemory &&
                uint32_t(gdma::WqeType::kRegMr) & uint32_t(gdma::WqeType::kLocalInv) &
                    kManagesMemory);
};

// One per request in the memory-management queue (MMQ); the record with index i has FSN i + 1.
struct MmRecord {
  FmrState* fmr;  // null unless the key is that of an FMR in the QP's PD
  uint32_t generation;
  uint32_t send_index;  // of its SendRecord
  uint32_t request;     // as in its SendRecord

  gdma::Psn prior_psn() const { return gdma::Psn::from_top_bits(request); }
  bool registers() const { return gdma::send_request::Type::get(request) == gdma::WqeType::kRegMr; }
  bool fenced() const { return gdma::send_request::Fence::get(request); }
};

// How far the poster has come on the send side. It stores the index last.
struct SendsPosted {
  std::atomic<uint32_t> index{kFirstRecordIndex};
  std::atomic<gdma::Psn> next_psn{};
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
};

}  // namespace mana
