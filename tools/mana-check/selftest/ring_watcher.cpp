// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/selftest/ring_watcher.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "gdma/cqe.h"

namespace mana::check {

RingWatcher::RingWatcher(ibv_pd* pd) {
  ibv_parent_domain_init_attr attr{
      .pd = pd,
      .comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
      .alloc = lend,
      .free = take_back,
      .pd_context = this};
  domain_.reset(created(ibv_alloc_parent_domain(pd->context, &attr), "ibv_alloc_parent_domain"));
}

Cq RingWatcher::create_cq(uint32_t entries) const {
  ibv_cq_init_attr_ex attr{
      .cqe = entries, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD, .parent_domain = domain_.get()};
  return Cq(
      ibv_cq_ex_to_cq(created(ibv_create_cq_ex(domain_->context, &attr), "ibv_create_cq_ex")));
}

uint32_t RingWatcher::most_entries_taken() const {
  uint32_t most = 0;
  for (const auto& [ring, entries] : entries_by_ring_) most = std::max(most, entries);
  return most;
}

void* RingWatcher::lend(ibv_pd* /*domain*/, void* watcher, size_t size_bytes, size_t alignment,
                        uint64_t /*type*/) noexcept {
  RingWatcher& self = *static_cast<RingWatcher*>(watcher);
  void* ring = std::aligned_alloc(alignment, size_bytes);
  if (!ring) return nullptr;
  const auto entries = static_cast<uint32_t>(size_bytes / gdma::kCqeBytes);
  self.entries_by_ring_[ring] = entries;
  self.most_entries_tried_ = std::max(self.most_entries_tried_, entries);
  return std::memset(ring, 0, size_bytes);
}

void RingWatcher::take_back(ibv_pd* /*domain*/, void* watcher, void* ring, uint64_t /*type*/) {
  static_cast<RingWatcher*>(watcher)->entries_by_ring_.erase(ring);
  std::free(ring);
}

}  // namespace mana::check
