// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/firmware/dma_regions.h"

#include "sim/pci/firmware/refusal.h"

namespace mana::sim::pci {
namespace {

constexpr uint32_t kLargestPageShift = 21;

// What a region takes of the budget. Even the smallest costs as much memory as 16 entries.
uint64_t cost_of(uint32_t total_pages) {
  return uint64_t{total_pages} + 16;
}

}  // namespace

struct DmaRegions::Region final : PageList {
  Region(DmaRegions& regions, const CreateDmaRegion& request)
      : PageList(regions.bus_, gdma::kPageShift + request.page_shift_above_12),
        pages_in_use(regions.pages_in_use_),
        offset(request.offset),
        length(request.length),
        total_pages(request.total_pages) {
    pages_in_use += cost_of(total_pages);
  }
  Region(const Region&) = delete;
  ~Region() override { pages_in_use -= cost_of(total_pages); }

  // Both requests end with their list.
  template <class Request>
  void extend(const Request& request, Call& call) {
    const uint64_t count = request.listed_pages;
    require(offsetof(Request, pages) + count * sizeof(uint64_t) <= call.request.size(),
            "the request is too short for {} pages", count);
    require(count <= total_pages - pages(), "the region has only {} pages", total_pages);
    const std::span<const uint64_t> listed(request.pages, count);
    for (const uint64_t page : listed) {
      require(page % page_bytes() == 0, "{:#x} does not start a page of {} bytes", page,
              page_bytes());
    }
    for (const uint64_t page : listed) add_page(page);
    if (pages() < total_pages) call.status = StatusCode::kMorePages;
  }

  uint64_t& pages_in_use;
  uint32_t offset;
  uint64_t length;
  uint32_t total_pages;
};

DmaRegions::DmaRegions(std::shared_ptr<Memory> bus, Commands& commands) : bus_(std::move(bus)) {
  commands.add(this, &DmaRegions::create, &DmaRegions::add_pages, &DmaRegions::destroy);
}

Handle DmaRegions::create(const CreateDmaRegion& request, Call& call) {
  require(request.page_shift_above_12 <= kLargestPageShift - gdma::kPageShift,
          "pages have at most 2 MiB");
  const uint32_t page_shift = gdma::kPageShift + request.page_shift_above_12;
  require(request.offset >> page_shift == 0 && request.length > 0 &&
              request.length <= UINT64_MAX - request.offset &&
              pages_spanned(request.offset, request.length, page_shift) == request.total_pages,
          "{} bytes at offset {} do not span {} pages of {} bytes", request.length, request.offset,
          request.total_pages, 1 << page_shift);
  require(cost_of(request.total_pages) <= kMaxPages - pages_in_use_,
          "there is no room for {} more pages", request.total_pages);
  auto region = std::make_shared<Region>(*this, request);
  region->extend(request, call);
  regions_[++last_handle_] = std::move(region);
  return {last_handle_};
}

void DmaRegions::add_pages(const AddPages& request, Call& call) {
  find(request.region)->extend(request, call);
}

void DmaRegions::destroy(const DestroyDmaRegion& request) {
  require(regions_.erase(request.region) == 1, "there is no DMA region {}", request.region);
}

const std::shared_ptr<DmaRegions::Region>& DmaRegions::find(uint64_t handle) const {
  require(regions_.contains(handle), "there is no DMA region {}", handle);
  return regions_.at(handle);
}

DmaRegions::Range DmaRegions::range(uint64_t handle) const {
  const std::shared_ptr<Region>& region = find(handle);
  require(region->pages() == region->total_pages, "DMA region {} still lacks pages", handle);
  return {region, region->offset, region->length};
}

RingBuffer DmaRegions::ring(uint64_t handle) const {
  const auto [memory, address, length] = range(handle);
  require(length <= UINT32_MAX, "DMA region {} is too long for a ring", handle);
  return {address, static_cast<uint32_t>(length), memory};
}

RingBuffer DmaRegions::ring(uint64_t handle, uint32_t size_bytes) const {
  const auto [memory, address, length] = range(handle);
  require(size_bytes <= length, "DMA region {} has fewer than {} bytes", handle, size_bytes);
  return {address, size_bytes, memory};
}

}  // namespace mana::sim::pci
