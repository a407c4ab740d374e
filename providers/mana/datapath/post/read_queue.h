// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Posting to the READ ring of an RC QP. A READ is two WQEs: its request goes to the send ring, and
// the SGEs of its destination go here. The send queue's lock guards it.
#pragma once

#include "providers/mana/datapath/base/doorbell_page.h"
#include "providers/mana/datapath/base/work_ring.h"
#include "providers/mana/datapath/shadow/records.h"

namespace mana {

class ReadQueue {
 public:
  struct Config {
    WorkRing ring;  // may hold fewer requests than the send queue
    uint32_t max_sges;
  };

  struct Position {
    uint32_t head_bytes = 0;
    uint32_t count = 0;
    uint32_t published_count = 0;
    uint32_t limit_bytes = 0;  // the ring is known to be free up to here

    uint32_t unpublished() const { return count - published_count; }
    MANA_INLINE bool has_room(uint32_t sges) const {
      return sges <= 1 ? limit_bytes != head_bytes
                       : limit_bytes - head_bytes >= gdma::wqe_bytes(gdma::kSmallOobEnd, sges);
    }
  };

  explicit ReadQueue(const Config& config) : ring_(config.ring), max_sges_(config.max_sges) {}

  uint32_t max_sges() const { return max_sges_; }

  // The records from `index` up to `end` are those that have not retired.
  void find_room(Position& at, Records<SendRecord> records, uint32_t index, uint32_t end) const {
    while (index != end && records[index].opcode().action != Opcode::kReads) ++index;
    at.limit_bytes =
        (index == end ? at.head_bytes : records[index].read_start_bytes) + ring_.size_bytes();
  }

  // Returns the WQE's first SGE. The legacy format has 0 for the SSN.
  MANA_INLINE std::byte* push(Position& at, gdma::Psn first_psn, uint32_t ssn, SgeList sges,
                              SgeCopy copy) const {
    using namespace gdma;
    std::byte* const wqe = ring_.at(at.head_bytes);
    at.head_bytes += ring_.store_scatter_wqe(at.head_bytes, wqe_header::CheckSn::kMask,
                                             word_pair(first_psn.raw(), ssn), sges, copy);
    ++at.count;
    return wqe + kSmallOobEnd;
  }

  // Tells the adapter of `count` READs, whose records start at `index`. A doorbell can count only
  // so many WQEs, so a longer list takes several.
  MANA_INLINE void ring(DoorbellPage doorbell, const Position& at, uint32_t count,
                        Records<SendRecord> records, uint32_t index) const {
    using namespace gdma::doorbell;
    for (uint32_t passed = 0; count > kMaxWqeCount; ++index) {
      const SendRecord& record = records[index];
      if (record.opcode().action != Opcode::kReads || passed++ != kMaxWqeCount) continue;
      doorbell.ring(kRecvQueue, work_queue(ring_.id(), record.read_start_bytes, kMaxWqeCount));
      count -= kMaxWqeCount;
      passed = 1;
    }
    doorbell.ring(kRecvQueue, work_queue(ring_.id(), at.head_bytes, count));
  }

 private:
  WorkRing ring_;
  uint32_t max_sges_;
};

}  // namespace mana
