// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Turns ranges of MRs into an FMR's page table. This runs once per I/O.
#include <algorithm>
#include <bit>
#include <cstring>

#include "providers/mana/datapath/base/work_ring.h"
#include "providers/mana/verbs/memory/fmr.h"

namespace mana {
namespace {

using gdma::kPageBytes;
using gdma::kPageShift;

constexpr uint64_t kOffsetMask = kPageBytes - 1;
constexpr unsigned kMappableAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

constexpr auto kDescriptorFlags = [] {
  using namespace gdma::region_access;
  std::array<uint32_t, kMappableAccess + 1> flags{};
  for (unsigned access = 0; access <= kMappableAccess; ++access) {
    const uint32_t rights = kLocalRead | kInvalidate | kFmr |
                            (access & IBV_ACCESS_LOCAL_WRITE ? kLocalWrite : 0) |
                            (access & IBV_ACCESS_REMOTE_READ ? kRemoteRead : 0) |
                            (access & IBV_ACCESS_REMOTE_WRITE ? kRemoteWrite : 0);
    flags[access] = gdma::region_flags::Access::put(rights) |
                    gdma::region_flags::AddressType::put(gdma::region_flags::kVirtualAddress);
  }
  return flags;
}();

// The rule that a mapping breaks, in words for the log, or null if it breaks none.
using Broken = const char*;
constexpr Broken kTooManyPages = "the ranges span more pages than it has";
constexpr Broken kIovaWraps = "the mapping's addresses wrap around";

[[gnu::cold, gnu::noinline]] int refuse_mapping(const manadv_fmr& fmr, Broken rule) {
  return refuse(fmr.pd->context, EINVAL, "cannot map the FMR: %s", rule);
}

// Also notes that the MR's deregistration has to look for FMRs.
MANA_INLINE Broken admit(ibv_mr* verbs, const void* domain, unsigned access) {
  if (!verbs) return "a range has no MR";
  Mr& mr = Mr::of(verbs);
  if (mr.fmr_domain != domain) return "a range's MR is not host memory of the FMR's PD";
  if (access & IBV_ACCESS_LOCAL_WRITE && !mr.region->writable)
    return "writing needs MRs with LOCAL_WRITE";
  if (!mr.ever_mapped.load(std::memory_order_relaxed)) [[unlikely]] {
    mr.ever_mapped.store(true, std::memory_order_relaxed);
  }
  return nullptr;
}

MANA_INLINE Broken check_bounds(const manadv_fmr_range& range) {
  const uintptr_t offset = address_of(range.addr) - address_of(range.mr->addr);
  const bool inside = offset < range.mr->length && range.length - 1 < range.mr->length - offset;
  return inside ? nullptr : "a range is empty or reaches outside its MR";
}

MANA_INLINE bool wraps(uint64_t start, uint32_t bytes) {
  return start + (bytes - 1) < start;
}

MANA_INLINE uint64_t pages_spanned(uint64_t start, uint64_t bytes) {
  return ((start & kOffsetMask) + bytes + kOffsetMask) >> kPageShift;
}

MANA_INLINE const uint64_t* entry_of(const Mr& mr, uintptr_t address) {
  return mr.page_entries.get() + ((address >> kPageShift) - (address_of(mr.addr) >> kPageShift));
}

}  // namespace

class Fmr::TableWriter {
 public:
  // `spare_pages` is how many the table has beyond one for each range.
  TableWriter(const Fmr& fmr, Sources& sources, uint32_t spare_pages, unsigned access)
      : domain_(fmr.domain),
        sources_(sources),
        first_(reinterpret_cast<uint64_t*>(fmr.table.addr)),
        next_(first_),
        spare_pages_(spare_pages),
        access_(access) {}

  MANA_INLINE Broken write(std::span<const manadv_fmr_range> ranges) {
    const manadv_fmr_range* range = ranges.data();
    const manadv_fmr_range* const end = range + ranges.size();
    do {
      if (const Broken rule = add(*range, range == ranges.data(), range + 1 == end)) return rule;
      range = add_whole_pages(range + 1, end);
    } while (range != end);
    sources_.count.store(source_count_, std::memory_order_release);
    return nullptr;
  }

  uint32_t pages() const { return uint32_t(next_ - first_); }
  uint32_t length() const { return pages() * kPageBytes - unused_bytes_; }

 private:
  MANA_INLINE Broken add(const manadv_fmr_range& range, bool first, bool last) {
    if (!range.mr || range.mr != mr_) {
      if (const Broken rule = admit(range.mr, domain_, access_)) return rule;
      mr_ = &Mr::of(range.mr);
      sources_.mrs[source_count_++].store(mr_, std::memory_order_relaxed);
    }
    if (const Broken rule = check_bounds(range)) return rule;

    const uintptr_t start = address_of(range.addr);
    const uint64_t head = start & kOffsetMask;
    const uint64_t tail = -(start + range.length) & kOffsetMask;
    const uint64_t count = (head + range.length + tail) >> kPageShift;
    if ((head && !first) || (tail && !last)) return "two ranges meet inside a page";
    if (count - 1 > spare_pages_) return kTooManyPages;
    spare_pages_ -= count - 1;
    unused_bytes_ += head + tail;
    const uint64_t* entries = entry_of(*mr_, start);
    if (count == 1) {
      *next_++ = *entries;
    } else {
      next_ = std::copy_n(entries, count, next_);
    }
    return nullptr;
  }

  // Scattered pages of one MR are the usual list. Returns the first range that is anything else.
  MANA_INLINE const manadv_fmr_range* add_whole_pages(const manadv_fmr_range* range,
                                                      const manadv_fmr_range* end) {
    if (range == end) return end;
    const uintptr_t start = (address_of(mr_->addr) + kOffsetMask) & ~kOffsetMask;
    const uintptr_t limit = address_of(mr_->addr) + mr_->length;
    const uint64_t count = limit > start ? (limit - start) >> kPageShift : 0;
    const uint64_t* entries = entry_of(*mr_, start);
    for (; range != end && range->mr == mr_ && range->length == kPageBytes; ++range) {
      // Rotating makes the index of an unaligned address huge.
      const uint64_t index = std::rotr(address_of(range->addr) - start, kPageShift);
      if (index >= count) break;
      *next_++ = entries[index];
    }
    return range;
  }

  const void* domain_;
  Sources& sources_;
  uint64_t* first_;
  uint64_t* next_;
  const Mr* mr_ = nullptr;
  uint32_t source_count_ = 0;
  uint32_t spare_pages_;
  uint32_t unused_bytes_ = 0;  // of the first and the last page
  unsigned access_;
};

int Fmr::map(std::span<const manadv_fmr_range> ranges, uint64_t start, unsigned access) {
  if (ranges.empty()) return unmap();
  std::optional<uint32_t> generation = state->begin_mapping();
  if (!generation) return refuse_while_busy();

  constexpr unsigned kWrites = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  if (access & ~kMappableAccess) {
    return refuse_mapping(*this, "access has more than LOCAL_WRITE, REMOTE_WRITE and REMOTE_READ");
  }
  if ((access & kWrites) == IBV_ACCESS_REMOTE_WRITE) {
    return refuse_mapping(*this, "REMOTE_WRITE needs LOCAL_WRITE");
  }
  if ((start ^ address_of(ranges[0].addr)) & kOffsetMask) {
    return refuse_mapping(*this, "iova and the first range differ in their offset within a page");
  }
  return ranges.size() == 1 ? map_range(ranges[0], start, access, *generation)
                            : map_list(ranges, start, access, *generation);
}

MANA_INLINE int Fmr::map_range(const manadv_fmr_range& range, uint64_t start, unsigned access,
                               uint32_t generation) {
  if (const Broken rule = admit(range.mr, domain, access)) return refuse_mapping(*this, rule);
  if (const Broken rule = check_bounds(range)) return refuse_mapping(*this, rule);
  const uint64_t pages = pages_spanned(start, range.length);
  if (pages > max_pages) return refuse_mapping(*this, kTooManyPages);
  if (wraps(start, uint32_t(range.length))) return refuse_mapping(*this, kIovaWraps);

  describe(start, uint32_t(range.length), uint32_t(pages), access, generation);
  const Mr& mr = Mr::of(range.mr);
  Sources& sources = sources_[generation & 1];
  sources.mrs[0].store(&mr, std::memory_order_relaxed);
  sources.count.store(1, std::memory_order_release);
  std::memcpy(reinterpret_cast<void*>(table.addr), entry_of(mr, address_of(range.addr)),
              pages * sizeof(uint64_t));
  state->finish_mapping();
  return 0;
}

[[gnu::noinline]] int Fmr::map_list(std::span<const manadv_fmr_range> ranges, uint64_t start,
                                    unsigned access, uint32_t generation) {
  if (ranges.size() > max_pages) return refuse_mapping(*this, kTooManyPages);
  TableWriter writer(*this, sources_[generation & 1], max_pages - ranges.size(), access);
  if (const Broken rule = writer.write(ranges)) return refuse_mapping(*this, rule);
  if (wraps(start, writer.length())) return refuse_mapping(*this, kIovaWraps);

  describe(start, writer.length(), writer.pages(), access, generation);
  state->finish_mapping();
  return 0;
}

// Tells the adapter and the application of the new mapping.
MANA_INLINE void Fmr::describe(uint64_t start, uint32_t bytes, uint32_t pages, unsigned access,
                               uint32_t generation) {
  using gdma::RegionDescriptor;
  using gdma::memory_key::Tag;
  lkey = (created_.lkey & ~Tag::kMask) | Tag::put(generation);
  rkey = (created_.rkey & ~Tag::kMask) | Tag::put(generation);
  iova = start;
  length = bytes;
  table.length = gdma::page_table_bytes(pages);

  // Slot by slot, since the compiler would clear the whole with a slow string instruction.
  auto* descriptor =
      reinterpret_cast<std::byte*>(table.addr + table.length - sizeof(RegionDescriptor));
  clear_slot(descriptor);
  clear_slot(descriptor + offsetof(RegionDescriptor, reserved2));
  clear_slot(descriptor + offsetof(RegionDescriptor, reserved2) + gdma::kSgeBytes);
  store(descriptor + offsetof(RegionDescriptor, flags), kDescriptorFlags[access]);
  store_slot(descriptor + offsetof(RegionDescriptor, iova), start, bytes);
}

}  // namespace mana
