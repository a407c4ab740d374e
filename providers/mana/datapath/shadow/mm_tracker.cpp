// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/shadow/mm_tracker.h"

#include "providers/mana/datapath/shadow/fmr_state.h"

namespace mana {

void MmTracker::end_oldest(bool succeeded) {
  const MmRecord& record = records_[ended_count_++];
  if (!record.fmr) return;
  if (record.registers) {
    record.fmr->registration_ended(record.generation, succeeded);
  } else {
    record.fmr->invalidation_ended(record.generation, succeeded);
  }
}

}  // namespace mana
