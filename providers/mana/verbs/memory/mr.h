// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Memory regions.
#pragma once

#include <optional>

#include "providers/mana/verbs/memory/pd.h"

namespace mana {

struct Mr : driver::Mr {
  static Mr& of(ibv_mr* mr) { return static_cast<Mr&>(*mr); }

  explicit Mr(ibv_pd* owner) : driver::Mr{}, domain(&Pd::of(owner)) {}

  Use<Pd> domain;
  std::optional<RegionTable::Entry> region;  // only for host memory

  // Only for host memory in a PD that can hold FMRs.
  const Pd* fmr_domain = nullptr;
  OwnedArray<uint64_t> page_entries;  // from the page of its first byte, ready for a page table
  std::atomic<bool> ever_mapped{false};
};

ibv_mr* reg_mr(ibv_pd* pd, void* address, size_t length, uint64_t iova, int access);
ibv_mr* reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                      int access);
ibv_mr* reg_dm_mr(ibv_pd* pd, ibv_dm* dm, uint64_t offset, size_t length, unsigned access);
int dereg_mr(ibv_mr* mr);

}  // namespace mana
