// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Protection domains, and the parent and thread domains that exist only in the provider.
#pragma once

#include <span>

#include "providers/mana/soft/regions.h"
#include "providers/mana/verbs/context.h"

namespace mana {

class Fmr;

struct ThreadDomain : ibv_td, Shared {};

// Either the kernel's PD, or a parent domain with the handle of the PD that it wraps.
class Pd : public ibv_pd, public Shared {
 public:
  // Both or neither.
  struct Allocator {
    decltype(ibv_parent_domain_init_attr::alloc) alloc;
    decltype(ibv_parent_domain_init_attr::free) free;
  };

  static Pd& of(ibv_pd* pd) { return static_cast<Pd&>(*pd); }

  Pd() : ibv_pd{}, wrapped_(nullptr), thread_domain_(nullptr) {}
  explicit Pd(const ibv_parent_domain_init_attr& attr);

  // `flags` are those of uapi::PdCommand.
  int open(ibv_context* owner, uint32_t flags);
  int close();

  Pd& kernel_pd() { return wrapped_ ? *wrapped_ : *this; }
  bool is_parent_domain() const { return bool(wrapped_); }
  bool single_threaded() const { return bool(thread_domain_); }
  void* user_data() const { return user_data_; }
  const Allocator& allocator() const { return allocator_; }

  // The rest is for the kernel_pd() only.
  uint32_t number() const { return number_; }
  // Null unless the PD can hold FMRs.
  const FmrKeys* fmr_keys() const { return fmr_keys_; }

  kernel::Mutex mutex;
  List<Fmr> fmrs;
  RegionTable regions;

 private:
  friend class PrivateMr;
  struct Registration : driver::Mr, Link<Registration> {};

  Use<Pd> wrapped_;
  Use<ThreadDomain> thread_domain_;
  void* user_data_ = nullptr;
  Allocator allocator_{};
  uint32_t number_ = 0;
  const FmrKeys* fmr_keys_ = nullptr;
  List<Registration> leftovers_;  // see PrivateMr
};

// Lets the adapter reach the provider's own memory. It ends after its owner's kernel object, too
// late to report a failure, so one that the kernel will not free is left for the PD to try again.
class PrivateMr {
 public:
  PrivateMr() = default;
  ~PrivateMr();

  int open(Pd& pd, std::span<std::byte> memory, int access = 0);
  uint32_t lkey() const { return registration_->lkey; }

 private:
  Pd* pd_ = nullptr;
  Owned<Pd::Registration> registration_;
};

ibv_pd* alloc_pd(ibv_context* context);
ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attr);
int dealloc_pd(ibv_pd* pd);
ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr* attr);
int dealloc_td(ibv_td* td);

}  // namespace mana
