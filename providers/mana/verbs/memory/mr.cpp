// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/memory/mr.h"

#include "gdma/page_table.h"
#include "providers/mana/kernel/commands.h"
#include "providers/mana/verbs/memory/fmr.h"

namespace mana {
namespace {

// Done once, here, so that mapping an FMR needs no system call.
int fetch_page_entries(Mr& mr, void* address, size_t length) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  const size_t count = ((start + length - 1) >> gdma::kPageShift) - (start >> gdma::kPageShift) + 1;
  mr.page_entries = make_zeroed_array<uint64_t>(count);
  if (!mr.page_entries) return refuse(mr.context, ENOMEM, "no memory for %zu addresses", count);
  const std::span entries(mr.page_entries.get(), count);
  if (const int error = kernel::query_dma_addresses(mr, entries)) {
    return checked(mr.context, error, "give the MR's DMA addresses");
  }
  for (uint64_t& entry : entries) entry |= gdma::kPageValid;
  return 0;
}

// The adapter has no atomics and no window can be bound, so these two flags grant nothing. Programs
// pass them by habit and older kernels refuse them, so the kernel is not told.
int drop_idle_rights(ibv_context* context, unsigned& access) {
  if (access & IBV_ACCESS_REMOTE_ATOMIC && !(access & IBV_ACCESS_LOCAL_WRITE)) {
    return refuse(context, EINVAL, "REMOTE_ATOMIC needs LOCAL_WRITE");
  }
  access &= ~(IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND);
  return 0;
}

// `open` registers the MR with the access flags that it is given.
template <class Open>
ibv_mr* create_mr(ibv_pd* pd, unsigned access, Open open) {
  const auto open_without_idle_rights = [&](Mr& mr) {
    const int error = drop_idle_rights(pd->context, access);
    return error ? error : open(mr, int(access));
  };
  return create<Mr>(pd->context, open_without_idle_rights, pd);
}

// A kernel that is older than the flag gives EINVAL for it, as it does for a bad range. Only trying
// again without the flag tells the two apart.
bool lacks_zero_based(Pd& pd, void* address, size_t length, uint64_t iova, int access) {
  driver::Mr trial{};
  if (!(access & IBV_ACCESS_ZERO_BASED) ||
      kernel::reg_mr(pd, address, length, iova, access & ~IBV_ACCESS_ZERO_BASED, trial)) {
    return false;
  }
  ibv_cmd_dereg_mr(&trial);
  return true;
}

int open_host_memory(Mr& mr, void* address, size_t length, uint64_t iova, int access) {
  Pd& pd = mr.domain->kernel_pd();
  if (const int error = kernel::reg_mr(pd, address, length, iova, access, mr)) {
    if (error == EINVAL && lacks_zero_based(pd, address, length, iova, access)) {
      return refuse(pd.context, EOPNOTSUPP, "this kernel lacks IBV_ACCESS_ZERO_BASED");
    }
    return checked(pd.context, error, "register the memory");
  }
  if (pd.fmr_keys()) {
    mr.fmr_domain = &pd;
    if (const int error = fetch_page_entries(mr, address, length)) {
      ibv_cmd_dereg_mr(&mr);
      return error;
    }
  }
  const Region region{access & IBV_ACCESS_ZERO_BASED ? 0 : iova, length,
                      static_cast<std::byte*>(address), mr.lkey,
                      bool(access & IBV_ACCESS_LOCAL_WRITE)};
  mr.region = RegionTable::Entry{region};
  pd.regions.add(*mr.region);
  return 0;
}

}  // namespace

ibv_mr* reg_mr(ibv_pd* pd, void* address, size_t length, uint64_t iova, int access) {
  return create_mr(pd, access, [&](Mr& mr, int rights) {
    return open_host_memory(mr, address, length, iova, rights);
  });
}

ibv_mr* reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                      int access) {
  return create_mr(pd, access, [&](Mr& mr, int rights) {
    return checked(pd->context,
                   ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova, fd, rights, &mr, nullptr),
                   "register the dma-buf");
  });
}

ibv_mr* reg_dm_mr(ibv_pd* pd, ibv_dm* dm, uint64_t offset, size_t length, unsigned access) {
  return create_mr(pd, access, [&](Mr& mr, int rights) {
    return checked(
        pd->context,
        ibv_cmd_reg_dm_mr(pd, static_cast<driver::Dm*>(dm), offset, length, rights, &mr, nullptr),
        "register the device memory");
  });
}

int dereg_mr(ibv_mr* verbs) {
  Mr& mr = Mr::of(verbs);
  if (mr.ever_mapped.load(std::memory_order_relaxed) && any_fmr_needs(mr.domain->kernel_pd(), mr)) {
    return refuse(mr.context, EBUSY, "an FMR that may still be valid maps the MR");
  }
  // The region leaves first, since the kernel may give its key to another MR at once.
  RegionTable& regions = mr.domain->kernel_pd().regions;
  if (mr.region) regions.remove(*mr.region);
  const int error = checked(mr.context, ibv_cmd_dereg_mr(&mr), "deregister the MR");
  if (error && mr.region) regions.add(*mr.region);
  return dispose_unless(error, mr);
}

}  // namespace mana
