// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Gives the receives of the adapter's own UD QPs their service level; see kIpv4ServiceLevel. A CQE
// does not tell the IP version, so it is read from the GRH in the application's buffer.
#pragma once

#include "providers/mana/datapath/shadow/recv_tracker.h"
#include "providers/mana/soft/regions.h"

namespace mana::datagram {

class ServiceLevels final : public CompletionSource {
 public:
  // `ring` holds the WQEs of the tracker's receives.
  ServiceLevels(RecvTracker& tracker, WorkRing ring, RegionTable& regions)
      : tracker_(tracker), ring_(ring), memory_(regions, lock_) {
    tracker.serve_through(*this);
  }

 private:
  bool serve(Completions& out) override;
  uint32_t count_completions() override { return tracker_.count_completions(); }
  void reset() override { oldest_wqe_bytes_ = 0; }

  uint8_t level_of_next_receive();

  RecvTracker& tracker_;
  const WorkRing ring_;
  uint32_t oldest_wqe_bytes_ = 0;
  SpinLock lock_;
  RegionAccess memory_;
};

}  // namespace mana::datagram
