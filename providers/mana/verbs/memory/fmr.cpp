// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/memory/fmr.h"

#include <algorithm>

namespace mana {

int Fmr::open(uint32_t pages) {
  ibv_context* context = pd->context;
  Context& device = Context::of(context);
  const kernel::Abilities& abilities = device.abilities();
  Pd& kernel_pd = pd_->kernel_pd();
  if (!kernel_pd.fmr_keys()) return refuse(context, EINVAL, "FMRs need manadv_alloc_fmr_pd's PD");
  if (pages == 0 || pages > abilities.max_fmr_pages) {
    return refuse(context, EINVAL, "an FMR has 1 to %u pages, not %u", abilities.max_fmr_pages,
                  pages);
  }

  for (Sources& sources : sources_) {
    sources.mrs = make_zeroed_array<std::atomic<const Mr*>>(pages);
    if (!sources.mrs) return refuse(context, ENOMEM, "no memory for an FMR");
  }
  if (const int error = table_page_.allocate(gdma::page_table_bytes(pages))) {
    return checked(context, error, "allocate a page table");
  }
  if (const int error = table_mr_.open(kernel_pd, table_page_.bytes())) return error;
  if (const int error = kernel::alloc_fmr(kernel_pd, pages, created_)) {
    return checked(context, error, "allocate an FMR");
  }
  state = device.add_fmr_key(created_.rkey);
  if (!state) {
    kernel::free_fmr(*context, created_.handle);
    return refuse(context, ENOMEM, "no memory for the table of FMR keys");
  }

  max_pages = pages;
  lkey = created_.lkey;
  rkey = created_.rkey;
  domain = &kernel_pd;
  table = {.addr = reinterpret_cast<uintptr_t>(table_page_.bytes().data()),
           .lkey = table_mr_.lkey()};
  oob_in_sgl = abilities.fmr_oob_in_sgl;
  const Guard guard(kernel_pd.mutex);
  kernel_pd.fmrs.push_back(*this);
  return 0;
}

int Fmr::close() {
  if (state->snapshot().table_in_flight) {
    return refuse(pd->context, EBUSY, "the FMR's registration has not completed");
  }
  // Under the mutex, no scan reads the state after the key has gone to another FMR.
  const Guard guard(pd_->kernel_pd().mutex);
  if (const int error = kernel::free_fmr(*pd->context, created_.handle)) {
    return checked(pd->context, error, "free the FMR");
  }
  List<Fmr>::remove(*this);
  return 0;
}

// A list is rewritten only once its generation is over, so a race can lose no MR that is needed.
bool Fmr::Sources::include(const Mr& mr) const {
  return std::ranges::any_of(
      std::span(mrs.get(), count.load(std::memory_order_acquire)),
      [&](const auto& source) { return source.load(std::memory_order_relaxed) == &mr; });
}

bool Fmr::needs(const Mr& mr) const {
  const FmrState::Snapshot now = state->snapshot();
  return (now.current_needs_pages && sources_[now.generation & 1].include(mr)) ||
         (now.previous_needs_pages && sources_[~now.generation & 1].include(mr));
}

bool any_fmr_needs(Pd& pd, const Mr& mr) {
  const Guard guard(pd.mutex);
  for (const Fmr& fmr : pd.fmrs) {
    if (fmr.needs(mr)) return true;
  }
  return false;
}

}  // namespace mana
