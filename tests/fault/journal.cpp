// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/fault/journal.h"

namespace mana::test::fault {

std::string_view name_of(Seen seen) {
  static constexpr std::array kNames{"RC messages received",
                                     "UC messages received",
                                     "UD messages received",
                                     "READs completed",
                                     "WRITEs completed",
                                     "fast registrations",
                                     "local invalidations",
                                     "remote invalidations",
                                     "local protection errors",
                                     "remote errors",
                                     "receive errors",
                                     "RNR retries exceeded",
                                     "retries exceeded",
                                     "requests flushed",
                                     "flush CQEs that were the only report of finished requests",
                                     "moves to ERR with unreported requests and no flush CQE",
                                     "requests dropped by RESET or destroy",
                                     "posts refused by a full queue",
                                     "batches aborted",
                                     "sleepers woken",
                                     "flushes slept through where an event needs a new CQE",
                                     "resends",
                                     "RNR NAKs",
                                     "QP numbers reused",
                                     "messages received through an SRQ",
                                     "messages acknowledged while the SRQ seemed empty",
                                     "buffers of an SRQ that failed",
                                     "LAST_WQE_REACHED events"};
  static_assert(kNames.size() == size_t(Seen::kCount));
  return kNames[size_t(seen)];
}

}  // namespace mana::test::fault
