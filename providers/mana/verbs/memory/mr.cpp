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

// A kernel gives EINVAL for an access flag that is newer than itself, as it does for a bad range.
// Only trying again without such flags tells the two apart.
bool lacks_access_flag(Pd& pd, void* address, size_t length, uint64_t iova, int access) {
  int newer = IBV_ACCESS_ZERO_BASED | IBV_ACCESS_MW_BIND;
  if (access & IBV_ACCESS_LOCAL_WRITE) newer |= IBV_ACCESS_REMOTE_ATOMIC;
  driver::Mr trial{};
  if (!(access & newer) || kernel::reg_mr(pd, address, length, iova, access & ~newer, trial)) {
    return false;
  }
  ibv_cmd_dereg_mr(&trial);
  return true;
}

int open_host_memory(Mr& mr, void* address, size_t length, uint64_t iova, int access) {
  Pd& pd = mr.domain->kernel_pd();
  if (const int error = kernel::reg_mr(pd, address, length, iova, access, mr)) {
    if (error == EINVAL && lacks_access_flag(pd, address, length, iova, access)) {
      return refuse(pd.context, EOPNOTSUPP, "this kernel lacks an access flag of %#x", access);
    }
    return checked(pd.context, error, "register the memory");
  }
  if (!pd.fmr_keys()) return 0;
  mr.fmr_domain = &pd;
  mr.writable = access & IBV_ACCESS_LOCAL_WRITE;
  const int error = fetch_page_entries(mr, address, length);
  if (error) ibv_cmd_dereg_mr(&mr);
  return error;
}

}  // namespace

ibv_mr* reg_mr(ibv_pd* pd, void* address, size_t length, uint64_t iova, int access) {
  const auto open = [&](Mr& mr) { return open_host_memory(mr, address, length, iova, access); };
  return create<Mr>(pd->context, open, pd);
}

ibv_mr* reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                      int access) {
  const auto open = [&](Mr& mr) {
    return checked(pd->context,
                   ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova, fd, access, &mr, nullptr),
                   "register the dma-buf");
  };
  return create<Mr>(pd->context, open, pd);
}

ibv_mr* reg_dm_mr(ibv_pd* pd, ibv_dm* dm, uint64_t offset, size_t length, unsigned access) {
  const auto open = [&](Mr& mr) {
    return checked(
        pd->context,
        ibv_cmd_reg_dm_mr(pd, static_cast<driver::Dm*>(dm), offset, length, access, &mr, nullptr),
        "register the device memory");
  };
  return create<Mr>(pd->context, open, pd);
}

int dereg_mr(ibv_mr* verbs) {
  Mr& mr = Mr::of(verbs);
  if (mr.ever_mapped.load(std::memory_order_relaxed) && any_fmr_needs(mr.domain->kernel_pd(), mr)) {
    return refuse(mr.context, EBUSY, "an FMR that may still be valid maps the MR");
  }
  return dispose_unless(checked(mr.context, ibv_cmd_dereg_mr(&mr), "deregister the MR"), mr);
}

}  // namespace mana
