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
  max_pages = pages;
  domain = &kernel_pd;
  if (const int error = create_in_kernel(created_, state)) return error;

  lkey = created_.lkey;
  rkey = created_.rkey;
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
  const Guard guard(pd_->kernel_pd().mutex);
  if (const int error = free_in_kernel()) return error;
  List<Fmr>::remove(*this);
  return 0;
}

int Fmr::create_in_kernel(kernel::CreatedFmr& created, FmrState*& created_state) const {
  ibv_context* context = pd->context;
  if (const int error = kernel::alloc_fmr(pd_->kernel_pd(), max_pages, created)) {
    return checked(context, error, "allocate an FMR");
  }
  created_state = Context::of(context).add_fmr_key(created.rkey);
  if (!created_state) {
    kernel::free_fmr(*context, created.handle);
    return refuse(context, ENOMEM, "no memory for the table of FMR keys");
  }
  created_state->set_domain(domain);
  return 0;
}

// The key's index, and with it the state, can go to another FMR as soon as the kernel has freed
// it. So the state is given up first, and the caller holds the PD's mutex to keep scans away.
int Fmr::free_in_kernel() {
  state->set_domain(nullptr);
  const int error = kernel::free_fmr(*pd->context, created_.handle);
  if (error) state->set_domain(domain);
  return checked(pd->context, error, "free the FMR");
}

// The adapter fails a QP that invalidates a dead key or registers over a valid one, so no request
// is safe for a key that may be either. The kernel can free an FMR in any state. The new one comes
// first, so that a failure changes nothing.
int Fmr::replace_in_kernel() {
  kernel::CreatedFmr fresh{};
  FmrState* fresh_state = nullptr;
  if (const int error = create_in_kernel(fresh, fresh_state)) return error;

  const Guard guard(pd_->kernel_pd().mutex);
  if (const int error = free_in_kernel()) {
    fresh_state->set_domain(nullptr);
    kernel::free_fmr(*pd->context, fresh.handle);
    return error;
  }
  created_ = fresh;
  state = fresh_state;
  return 0;
}

[[gnu::noinline]] int Fmr::unmap() {
  if (state->snapshot().key_left_behind) return replace_in_kernel();
  return state->begin_mapping() ? 0 : refuse_while_busy();
}

int Fmr::refuse_while_busy() const {
  const FmrState::Snapshot now = state->snapshot();
  return refuse(pd->context, EBUSY, "cannot map the FMR: %s",
                now.table_in_flight   ? "its registration has not completed"
                : now.key_left_behind ? "its key may be valid; mapping no ranges kills the key"
                                      : "its invalidation has not completed");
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
