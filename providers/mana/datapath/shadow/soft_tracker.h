// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A queue that the adapter knows nothing of. Its owner alerts the CQ's notifier, from any thread,
// and the next poll then serves it. CompletionQueue::reset() takes it out of the CQ; it is never
// attached, since no CQE names it.
#pragma once

#include "providers/mana/datapath/shadow/recv_tracker.h"

namespace mana {

class SoftTracker : public RecvTracker {
 public:
  explicit SoftTracker(CompletionSource& source) : RecvTracker({}, kNothingPosted) {
    serve_through(source);
  }

 private:
  static constexpr Posted kNothingPosted{};
};

}  // namespace mana
