// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <map>

#include "tools/mana-check/base/handles.h"

namespace mana::check {

// Lends the provider the memory for a CQ's rings, through a parent domain, and so learns their
// sizes. A ring that is refused comes back at once. It must outlive its CQ.
class RingWatcher {
 public:
  explicit RingWatcher(ibv_pd* pd);
  RingWatcher(const RingWatcher&) = delete;
  RingWatcher& operator=(const RingWatcher&) = delete;

  Cq create_cq(uint32_t entries) const;

  uint32_t most_entries_tried() const { return most_entries_tried_; }
  uint32_t most_entries_taken() const;

 private:
  static void* lend(ibv_pd*, void* watcher, size_t size_bytes, size_t alignment, uint64_t) noexcept;
  static void take_back(ibv_pd*, void* watcher, void* ring, uint64_t);

  std::map<void*, uint32_t> entries_by_ring_;
  uint32_t most_entries_tried_ = 0;
  Pd domain_;
};

}  // namespace mana::check
