// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The part of Regions that deals in DMA addresses.
#include <cstring>

#include "gdma/page_table.h"
#include "sim/adapter/model/regions.h"
#include "sim/adapter/page_list.h"

namespace mana::sim {
namespace {

// Neighbouring pages are not neighbours on the bus, so a provider that assumes so is caught.
constexpr uint64_t kDmaStrideBytes = 4 * gdma::kPageBytes;

MaybeFault check_descriptor(const gdma::RegionDescriptor& descriptor) {
  namespace access = gdma::region_access;
  if (gdma::region_flags::AddressType::get(descriptor.flags) !=
      gdma::region_flags::kVirtualAddress) {
    return provider_fault(VendorError::kTxAtbCmdIllegal, "a registration's address is not virtual");
  }
  constexpr uint32_t kAlways = access::kLocalRead | access::kInvalidate | access::kFmr;
  const uint32_t rights = gdma::region_flags::Access::get(descriptor.flags);
  if ((rights & kAlways) != kAlways) {
    return provider_fault(VendorError::kTxAtbCmdAccessRights,
                          "a registration's rights {:#x} lack some of {:#x}", rights, kAlways);
  }
  if (rights & (access::kRemoteWrite | access::kRemoteAtomic) && !(rights & access::kLocalWrite)) {
    return fault(VendorError::kTxAtbCmdAccessRights,
                 "a registration allows remote writing without LOCAL_WRITE");
  }
  if (descriptor.length > 0 && descriptor.length - 1 > ~descriptor.iova) {
    return fault(VendorError::kTxAtbCmdPageTableLength, "a registration of {} bytes at {:#x} wraps",
                 descriptor.length, descriptor.iova);
  }
  return {};
}

}  // namespace

Status Regions::dma_addresses(uint32_t key, uint64_t first_page, std::span<uint64_t> addresses) {
  Region* region = find(key);
  if (!region || region->key != key || region->kind != Kind::kHost) {
    return refuse("key {:#x} is not an MR of host memory", key);
  }
  const uint64_t pages = pages_spanned(region->address, region->length, gdma::kPageShift);
  if (first_page > pages || addresses.size() > pages - first_page) {
    return refuse("MR {:#x} has only {} pages", key, pages);
  }
  if (region->dma_start == 0) {
    if (pages > ~next_dma_address_ / kDmaStrideBytes) return refuse("DMA addresses have run out");
    region->dma_start = next_dma_address_;
    next_dma_address_ += pages * kDmaStrideBytes;
    keys_by_dma_start_[region->dma_start] = key;
  }
  for (uint64_t& address : addresses) address = region->dma_start + first_page++ * kDmaStrideBytes;
  return Done{};
}

std::optional<Regions::PinnedPage> Regions::pinned_page(uint64_t dma_address) const {
  if (config_.bus) return PinnedPage{config_.bus.get(), dma_address};
  auto entry = keys_by_dma_start_.upper_bound(dma_address);
  if (entry == keys_by_dma_start_.begin()) return std::nullopt;
  const auto& [start, key] = *--entry;
  const Region* region = find(key);
  const uint64_t page = (dma_address - start) / kDmaStrideBytes;
  if ((dma_address - start) % kDmaStrideBytes != 0 ||
      page >= pages_spanned(region->address, region->length, gdma::kPageShift)) {
    return std::nullopt;
  }
  return PinnedPage{region->memory.get(),
                    ((region->address >> gdma::kPageShift) + page) << gdma::kPageShift, region};
}

MaybeFault Regions::check_fmr(uint32_t pd, uint32_t key, std::string_view verb) const {
  const Region* region = find(key);
  if (!region) {
    return fault(VendorError::kTxAtbCmdIndex, "cannot {} key {:#x}: no such region", verb, key);
  }
  if (region->pd != pd) {
    return fault(VendorError::kTxAtbCmdPdMismatch,
                 "cannot {} key {:#x}: it belongs to another PD than the QP", verb, key);
  }
  if (region->kind != Kind::kFast) {
    return fault(VendorError::kTxAtbCmdIllegal, "cannot {} key {:#x}: it is not an FMR", verb, key);
  }
  return {};
}

MaybeFault Regions::fast_register(uint32_t pd, const Memory& owner, uint32_t key,
                                  std::span<const std::byte> page_table) {
  if (auto problem = check_fmr(pd, key, "register")) return problem;
  Region& fmr = *find(key);
  if (fmr.valid) {
    return fault(VendorError::kTxAtbCmdIllegal,
                 "cannot register key {:#x}: its FMR is still valid as {:#x}", key, fmr.key);
  }
  gdma::RegionDescriptor descriptor{};
  std::memcpy(&descriptor, page_table.last(sizeof(descriptor)).data(), sizeof(descriptor));
  if (auto problem = check_descriptor(descriptor)) return problem;

  const uint32_t page_shift =
      gdma::kPageShift + gdma::region_flags::PageShiftAbove12::get(descriptor.flags);
  const uint64_t count = pages_spanned(descriptor.iova, descriptor.length, page_shift);
  if (count > fmr.max_pages) {
    return fault(VendorError::kTxAtbCmdPageTableOverflow,
                 "cannot register {} pages as key {:#x}: its FMR has room for {}", count, key,
                 fmr.max_pages);
  }
  if (gdma::page_table_bytes(count) != page_table.size()) {
    return provider_fault(
        VendorError::kTxAtbCmdPageTableLength,
        "a page table of {} bytes does not suit the {} pages of {} bytes at {:#x}",
        page_table.size(), count, descriptor.length, descriptor.iova);
  }

  fmr.pages.resize(count);  // unused while the FMR is not valid
  for (size_t i = 0; i < count; ++i) {
    uint64_t entry = 0;
    std::memcpy(&entry, &page_table[i * sizeof(entry)], sizeof(entry));
    if (!(entry & gdma::kPageValid)) {
      return provider_fault(VendorError::kTxAtbCmdPageTableLength,
                            "page {} of the {} of key {:#x} is not marked valid", i, count, key);
    }
    fmr.pages[i] = entry & ~gdma::kPageValid;
    // Hardware reaches any page of the bus. Without one, the simulator keeps programs apart.
    const auto page = pinned_page(fmr.pages[i]);
    if (!page || (page->mr && page->mr->pd != pd && page->memory != &owner)) {
      return fault(VendorError::kTxAtbCmdMiss,
                   "page {} of key {:#x} has DMA address {:#x}, which is in no MR of this program",
                   i, key, fmr.pages[i]);
    }
  }
  fmr.valid = true;
  fmr.key = key;
  fmr.access = access_of_rights(gdma::region_flags::Access::get(descriptor.flags));
  fmr.iova = descriptor.iova;
  fmr.length = descriptor.length;
  fmr.page_shift = page_shift;
  return {};
}

MaybeFault Regions::check_invalidation(uint32_t pd, uint32_t key) const {
  if (auto problem = check_fmr(pd, key, "invalidate")) return problem;
  const Region& fmr = *find(key);
  if (fmr.key != key) {
    return fault(VendorError::kTxAtbCmdTagMismatch,
                 "cannot invalidate key {:#x}: it is stale, and that FMR's key is {:#x}", key,
                 fmr.key);
  }
  if (!fmr.valid) {
    return fault(VendorError::kTxAtbCmdIllegal, "cannot invalidate key {:#x}: it is not valid",
                 key);
  }
  return {};
}

void Regions::invalidate(uint32_t key) {
  find(key)->valid = false;
}

}  // namespace mana::sim
