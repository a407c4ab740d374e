// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/poll/notifier.h"

namespace mana {

// Once any ring has fired, the application has its event and must arm again.
bool Notifier::waiting() const {
  for (const CqRing* ring = rings_.first(); ring; ring = ring->next_ring()) {
    if (!ring->waiting()) return false;
  }
  return true;
}

void Notifier::arm() {
  const Guard guard(lock_);
  for (CqRing* ring = rings_.first()->next_ring(); ring; ring = ring->next_ring()) ring->arm();
  if (!(attention_.reasons() & Attention::kSoftwareWork)) {
    rings_.first()->arm();
    // A poller raises its backlog before it moves past a CQE. So if the arm has just skipped a CQE
    // whose completions are still owed, the backlog is visible by now.
    if (!(attention_.reasons() & Attention::kSoftwareWork) || !waiting()) return;
  }
  rings_.first()->fire();
}

void Notifier::alert(Tracker& tracker) {
  const Guard guard(lock_);
  alerts_.push_back(tracker);
  attention_.raise(Attention::kAlerts);
  if (waiting()) rings_.first()->fire();
}

void Notifier::start_lap(CqRing& ring) {
  const Guard guard(lock_);
  ring.start_lap();
}

void Notifier::add_ring(CqRing& ring) {
  const Guard guard(lock_);
  if (rings_.first()) {
    if (waiting()) ring.arm();
    attention_.raise(Attention::kMoreRings);
  }
  rings_.add(ring);
}

void Notifier::remove_ring(CqRing& ring) {
  const Guard guard(lock_);
  if (ring.waiting()) ring.disarm();
  rings_.remove(ring);
}

void Notifier::forget(Tracker& tracker) {
  const Guard guard(lock_);
  alerts_.remove(tracker);
  if (alerts_.empty()) attention_.clear(Attention::kAlerts);
}

}  // namespace mana
