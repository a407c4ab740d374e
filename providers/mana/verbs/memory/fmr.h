// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Fast-registration regions (FMRs), on the PROPOSED kernel interface of docs/kernel-proposal.md.
#pragma once

#include <array>

#include "providers/mana/datapath/post/operands.h"
#include "providers/mana/kernel/commands.h"
#include "providers/mana/verbs/memory/mr.h"

namespace mana {

class Fmr : public FastRegion, public Link<Fmr> {
 public:
  static Fmr& of(manadv_fmr* fmr) { return static_cast<Fmr&>(*fmr); }

  explicit Fmr(ibv_pd* owner) : FastRegion{{.pd = owner}}, pd_(&Pd::of(owner)) {}

  int open(uint32_t pages);
  int close();

  // As manadv_map_fmr.
  int map(std::span<const manadv_fmr_range> ranges, uint64_t start, unsigned access);

  // Whether the adapter may reach the MR's pages through this FMR. Any thread may ask.
  bool needs(const Mr& mr) const;

 private:
  // The MRs under one generation's mapping.
  struct Sources {
    OwnedArray<std::atomic<const Mr*>> mrs;
    std::atomic<uint32_t> count{0};

    bool include(const Mr& mr) const;
  };
  class TableWriter;

  int create_in_kernel(kernel::CreatedFmr& created, FmrState*& created_state) const;
  int free_in_kernel();
  int replace_in_kernel();

  int unmap();
  int refuse_while_busy() const;
  int map_range(const manadv_fmr_range& range, uint64_t start, unsigned access,
                uint32_t generation);
  int map_list(std::span<const manadv_fmr_range> ranges, uint64_t start, unsigned access,
               uint32_t generation);
  void describe(uint64_t start, uint32_t bytes, uint32_t pages, unsigned access,
                uint32_t generation);

  Use<Pd> pd_;
  kernel::CreatedFmr created_{};
  kernel::Pages table_page_;
  PrivateMr table_mr_;
  std::array<Sources, 2> sources_;  // by the generation's parity
};

bool any_fmr_needs(Pd& pd, const Mr& mr);

}  // namespace mana
