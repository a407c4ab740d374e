// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The polling end of the memory-management queue's shadow queue. Records end in FSN order, as soon
// as their fate is known; the send tracker then reports them in posting order.
#pragma once

#include "providers/mana/datapath/shadow/fmr_state.h"
#include "providers/mana/datapath/shadow/records.h"

namespace mana {

class MmTracker {
 public:
  explicit MmTracker(std::span<MmRecord> records) : records_(records) {}

  bool idle(uint32_t posted_count) const { return ended_count_ == posted_count; }
  const MmRecord& oldest() const { return records_[ended_count_]; }

  // How many outstanding requests precede `fsn`; huge for one that has ended.
  uint32_t count_before(gdma::Fsn fsn) const { return fsn.since(gdma::Fsn(ended_count_ + 1)); }
  uint32_t outstanding(uint32_t posted_count) const { return posted_count - ended_count_; }

  MANA_INLINE void end_oldest(bool succeeded) {
    const MmRecord& record = records_[ended_count_++];
    if (!record.fmr) return;
    if (record.registers) {
      record.fmr->registration_ended(record.generation, succeeded);
    } else {
      record.fmr->invalidation_ended(record.generation, succeeded);
    }
  }

  // Ends the requests that were posted before the send record `index`.
  void end_before(uint32_t index, uint32_t posted_count, bool succeeded) {
    while (!idle(posted_count) && int32_t(oldest().send_index - index) < 0) end_oldest(succeeded);
  }

  void rewind() { ended_count_ = 0; }

 private:
  uint32_t ended_count_ = 0;
  Records<MmRecord> records_;
};

}  // namespace mana
