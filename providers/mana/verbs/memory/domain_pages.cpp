// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/memory/domain_pages.h"

#include <cstring>

#include "uapi/mana_abi.h"

namespace mana {

int DomainPages::allocate(Pd* domain, Resource resource, size_t size_bytes) {
  if (!domain || !domain->allocator().alloc) return own_.allocate(size_bytes);

  const size_t page_bytes = kernel::round_up_to_pages(1);
  size_bytes = kernel::round_up_to_pages(size_bytes);
  resource_type_ = uint64_t{uapi::kDriverId} << 32 | uint32_t(resource);
  void* start = domain->allocator().alloc(domain, domain->user_data(), size_bytes, page_bytes,
                                          resource_type_);
  if (start == IBV_ALLOCATOR_USE_DEFAULT) return own_.allocate(size_bytes);
  if (!start) return ENOMEM;
  lender_ = domain;
  borrowed_ = {static_cast<std::byte*>(start), size_bytes};
  if (reinterpret_cast<uintptr_t>(start) % page_bytes != 0) {
    return refuse(domain->context, EINVAL, "the domain's allocator ignored the alignment");
  }
  // That is the allocator's duty, but stale bytes in a CQ would pass for completions.
  std::memset(start, 0, size_bytes);
  return 0;
}

DomainPages::~DomainPages() {
  if (!lender_) return;
  lender_->allocator().free(lender_, lender_->user_data(), borrowed_.data(), resource_type_);
}

}  // namespace mana
