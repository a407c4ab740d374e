// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "providers/mana/kernel/pages.h"
#include "providers/mana/verbs/memory/pd.h"

namespace mana {

// Pages for rings, from a parent domain's allocator if it has one. The domain must outlive them.
class DomainPages {
 public:
  // The lower half of the allocator's resource_type.
  enum class Resource : uint32_t { kQp = 1, kCq = 2 };

  DomainPages() = default;
  ~DomainPages();

  // Once only. Gives 0 or an errno. `domain` may be null.
  int allocate(Pd* domain, Resource resource, size_t size_bytes);
  std::span<std::byte> bytes() const { return lender_ ? borrowed_ : own_.bytes(); }

 private:
  kernel::Pages own_;
  std::span<std::byte> borrowed_;
  Pd* lender_ = nullptr;
  uint64_t resource_type_ = 0;
};

}  // namespace mana
