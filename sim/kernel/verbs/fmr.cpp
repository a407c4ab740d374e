// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// PROPOSED: fast registration from userspace, as linux/user_fmr.c has it.
#include "sim/kernel/verbs/fmr.h"

#include "gdma/page_table.h"
#include "sim/kernel/uverbs/command.h"
#include "sim/kernel/verbs/memory.h"
#include "uapi/mana_proposed.h"

namespace mana::sim::kernel {
namespace {

namespace proposed = uapi::proposed;

void require_fmr_firmware(const Context& context) {
  if (!context.device.has_rdma || !context.adapter.config().features.extended_wqes) {
    refuse(EOPNOTSUPP, "this device has no FMRs");
  }
}

void require_fmr_pd(const Pd& pd) {
  if (!pd.allows_fmr) refuse(EINVAL, "PD {} was not made for FMRs", pd.number);
}

void query_fmr(const Method& method) {
  using Response = proposed::QueryResponse;
  const Context& context = method.context();
  require_fmr_firmware(context);
  Response response{Response::kMagic, Response::kVersion, Response::kUd, gdma::kMaxFmrPages,
                    kPageSizes};
  if (!context.driver.machine.options.unprivileged) response.flags |= Response::kDirectAllowed;
  if (context.adapter.config().features.fmr_in_oob) response.flags |= Response::kOobInSgl;
  method.attributes.put(proposed::kQueryResponse, response);
}

void alloc_fmr(const Method& method) {
  Context& context = method.context();
  const Attributes& attributes = method.attributes;
  auto fmr = std::make_shared<Fmr>();
  fmr->pd = context.get<Pd>(attributes.handle(proposed::kAllocPd));
  require_direct_mode(context);
  require_fmr_pd(*fmr->pd);
  const auto max_pages = attributes.value<uint32_t>(proposed::kAllocMaxPages);
  if (max_pages == 0 || max_pages > gdma::kMaxFmrPages) {
    refuse(EINVAL, "an FMR has 1 to {} pages, not {}", gdma::kMaxFmrPages, max_pages);
  }
  method.call.note("max_pages={}", max_pages);
  take_key(method.call, context, *fmr, context.adapter.create_fmr(fmr->pd->number, max_pages));
  attributes.put(proposed::kAllocLkey, fmr->key);
  attributes.put(proposed::kAllocRkey, fmr->key);
  context.add(method.call, fmr,
              [&](uint32_t handle) { attributes.put_handle(proposed::kAllocHandle, handle); });
}

void query_mr_pages(const Method& method) {
  Context& context = method.context();
  const Attributes& attributes = method.attributes;
  const auto mr = context.get<Mr>(attributes.handle(proposed::kMrPagesHandle));
  require_direct_mode(context);
  require_fmr_pd(*mr->pd);
  const auto first = attributes.value<uint64_t>(proposed::kMrPagesFirst);
  const size_t room_bytes = attributes.output(proposed::kMrPagesAddresses).size_bytes;
  std::vector<uint64_t> addresses(room_bytes / sizeof(uint64_t));
  if (addresses.empty() || addresses.size() > proposed::kMaxPagesPerCall ||
      room_bytes % sizeof(uint64_t)) {
    refuse(EINVAL, "{} bytes are not 1 to {} addresses", room_bytes, proposed::kMaxPagesPerCall);
  }
  method.call.note("key={:#x} first={} count={}", mr->key, first, addresses.size());
  if (first > mr->pinned_pages || addresses.size() > mr->pinned_pages - first) {
    refuse(EINVAL, "the MR has {} pinned pages", mr->pinned_pages);
  }
  granted(context.adapter.dma_addresses(mr->key, first, addresses));
  attributes.put_bytes(proposed::kMrPagesAddresses, std::as_bytes(std::span(addresses)));
}

constexpr MethodSpec fmr_method(uint16_t id, std::string_view name, void (*run)(const Method&),
                                uint16_t last_attribute) {
  return {proposed::kFmrObject,      id, name, run, last_attribute, DriverPayload::kNone,
          &KernelFeatures::proposals};
}

constexpr MethodSpec kFmrMethods[] = {
    fmr_method(proposed::kQuery, "query_fmr", query_fmr, proposed::kQueryResponse),
    fmr_method(proposed::kAlloc, "alloc_fmr", alloc_fmr, proposed::kAllocRkey),
    fmr_method(proposed::kDestroy, "free_fmr", destroy_by_method<Fmr, proposed::kDestroyHandle>,
               proposed::kDestroyHandle),
    fmr_method(proposed::kMrPages, "query_mr_pages", query_mr_pages, proposed::kMrPagesAddresses),
};

}  // namespace

const CommandTable kFmrCommands{{}, kFmrMethods};

void require_direct_mode(const Context& context) {
  require_fmr_firmware(context);
  if (context.driver.machine.options.unprivileged) refuse(EPERM, "FMRs need CAP_SYS_RAWIO");
}

}  // namespace mana::sim::kernel
