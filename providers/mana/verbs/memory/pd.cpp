// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/memory/pd.h"

#include "providers/mana/kernel/commands.h"

namespace mana {

Pd::Pd(const ibv_parent_domain_init_attr& attr)
    : ibv_pd(*attr.pd),
      wrapped_(&of(attr.pd).kernel_pd()),
      thread_domain_(static_cast<ThreadDomain*>(attr.td)),
      user_data_(attr.comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT ? attr.pd_context
                                                                         : nullptr) {
  if (attr.comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS) allocator_ = {attr.alloc, attr.free};
}

int Pd::open(ibv_context* owner, uint32_t flags) {
  if (flags & uapi::proposed::kFmrPd) {
    fmr_keys_ = Context::of(owner).fmr_keys();
    if (!fmr_keys_) return refuse(owner, ENOMEM, "no memory for the table of FMR keys");
  }
  uapi::PdResponse response{};
  const bool numbered = Context::of(owner).abilities().pd_numbers;
  const int error = kernel::alloc_pd(*owner, *this, numbered, flags, response);
  number_ = response.pdn;
  return checked(owner, error, "allocate a PD");
}

int Pd::close() {
  if (in_use()) return refuse(context, EBUSY, "the domain is still in use");
  if (is_parent_domain()) return 0;
  while (!leftovers_.empty()) {
    Registration& leftover = *leftovers_.begin();
    if (const int error = ibv_cmd_dereg_mr(&leftover)) {
      return checked(context, error, "deregister the provider's memory");
    }
    Dispose{}(leftovers_.pop_front());
  }
  return checked(context, ibv_cmd_dealloc_pd(this), "free the PD");
}

int PrivateMr::open(Pd& pd, std::span<std::byte> memory, int access) {
  auto registration = make_owned<Pd::Registration>();
  if (!registration) return refuse(pd.context, ENOMEM, "no memory for an MR");
  if (const int error =
          kernel::reg_mr(pd, memory.data(), memory.size(),
                         reinterpret_cast<uintptr_t>(memory.data()), access, *registration)) {
    return checked(pd.context, error, "register the provider's memory");
  }
  pd_ = &pd.kernel_pd();
  registration_ = std::move(registration);
  return 0;
}

PrivateMr::~PrivateMr() {
  if (!registration_ || ibv_cmd_dereg_mr(registration_.get()) == 0) return;
  const Guard guard(pd_->mutex);
  pd_->leftovers_.push_back(*registration_.release());
}

ibv_pd* alloc_pd(ibv_context* context) {
  return create<Pd>(context, [&](Pd& pd) { return pd.open(context, 0); });
}

ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attr) {
  if (attr->comp_mask &
      ~(IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT | IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS)) {
    errno = refuse(context, EOPNOTSUPP, "a parent domain takes only pd_context and allocators");
    return nullptr;
  }
  if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS && (!attr->alloc || !attr->free)) {
    errno = refuse(context, EINVAL, "a parent domain's allocator needs both alloc and free");
    return nullptr;
  }
  if (!attr->pd || attr->pd->context != context || (attr->td && attr->td->context != context)) {
    errno = refuse(context, EINVAL, "a parent domain needs a PD, and domains of its own context");
    return nullptr;
  }
  return create<Pd>(
      context, [](Pd&) { return 0; }, *attr);
}

int dealloc_pd(ibv_pd* pd) {
  return dispose_unless(Pd::of(pd).close(), Pd::of(pd));
}

ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr* attr) {
  return create<ThreadDomain>(context, [&](ThreadDomain& domain) {
    domain.context = context;
    return attr->comp_mask ? refuse(context, EOPNOTSUPP, "a thread domain takes no options") : 0;
  });
}

int dealloc_td(ibv_td* td) {
  auto& domain = static_cast<ThreadDomain&>(*td);
  return dispose_unless(
      domain.in_use() ? refuse(td->context, EBUSY, "the thread domain is still in use") : 0,
      domain);
}

}  // namespace mana
