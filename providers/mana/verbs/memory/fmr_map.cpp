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

// Also notes that the MR's deregistration has to look for FMRs.
MANA_INLINE bool admit(Mr& mr, const void* domain, unsigned access) {
  if (mr.fmr_domain != domain || (access & IBV_ACCESS_LOCAL_WRITE && !mr.writable)) return false;
  if (!mr.ever_mapped.load(std::memory_order_relaxed)) [[unlikely]] {
    mr.ever_mapped.store(true, std::memory_order_relaxed);
  }
  return true;
}

MANA_INLINE bool lies_in_its_mr(const manadv_fmr_range& range) {
  const uintptr_t offset = address_of(range.addr) - address_of(range.mr->addr);
  return offset < range.mr->length && range.length - 1 < range.mr->length - offset;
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

  MANA_INLINE bool write(std::span<const manadv_fmr_range> ranges) {
    const manadv_fmr_range* range = ranges.data();
    const manadv_fmr_range* const end = range + ranges.size();
    do {
      if (!add(*range, range == ranges.data(), range + 1 == end)) return false;
      range = add_whole_pages(range + 1, end);
    } while (range != end);
    sources_.count.store(source_count_, std::memory_order_release);
    return true;
  }

  uint32_t pages() const { return uint32_t(next_ - first_); }
  uint32_t length() const { return pages() * kPageBytes - unused_bytes_; }

 private:
  MANA_INLINE bool add(const manadv_fmr_range& range, bool first, bool last) {
    if (!range.mr || (range.mr != mr_ && !switch_to(Mr::of(range.mr)))) return false;
    const uintptr_t start = address_of(range.addr);
    if (!lies_in_its_mr(range)) return false;

    const uint64_t head = start & kOffsetMask;
    const uint64_t tail = -(start + range.length) & kOffsetMask;
    const uint64_t count = (head + range.length + tail) >> kPageShift;
    if ((head && !first) || (tail && !last) || count - 1 > spare_pages_) return false;
    spare_pages_ -= count - 1;
    unused_bytes_ += head + tail;
    const uint64_t* entries = entry_of(*mr_, start);
    if (count == 1) {
      *next_++ = *entries;
    } else {
      next_ = std::copy_n(entries, count, next_);
    }
    return true;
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

  MANA_INLINE bool switch_to(Mr& mr) {
    if (!admit(mr, domain_, access_)) return false;
    sources_.mrs[source_count_++].store(&mr, std::memory_order_relaxed);
    mr_ = &mr;
    return true;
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
  const std::optional<uint32_t> generation = state->begin_mapping();
  if (!generation) return EBUSY;
  if (ranges.empty()) return 0;

  constexpr unsigned kWrites = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  if ((access & ~kMappableAccess) || (access & kWrites) == IBV_ACCESS_REMOTE_WRITE ||
      ((start ^ address_of(ranges[0].addr)) & kOffsetMask)) {
    return EINVAL;
  }
  return ranges.size() == 1 ? map_range(ranges[0], start, access, *generation)
                            : map_list(ranges, start, access, *generation);
}

MANA_INLINE int Fmr::map_range(const manadv_fmr_range& range, uint64_t start, unsigned access,
                               uint32_t generation) {
  if (!range.mr || !lies_in_its_mr(range)) return EINVAL;
  Mr& mr = Mr::of(range.mr);
  const uint64_t pages = pages_spanned(start, range.length);
  if (pages > max_pages || !admit(mr, domain, access) ||
      !describe(start, uint32_t(range.length), uint32_t(pages), access, generation)) {
    return EINVAL;
  }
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
  if (ranges.size() > max_pages) return EINVAL;
  TableWriter writer(*this, sources_[generation & 1], max_pages - ranges.size(), access);
  if (!writer.write(ranges) ||
      !describe(start, writer.length(), writer.pages(), access, generation)) {
    return EINVAL;
  }
  state->finish_mapping();
  return 0;
}

// Tells the adapter and the application of the new mapping, unless its addresses wrap.
MANA_INLINE bool Fmr::describe(uint64_t start, uint32_t bytes, uint32_t pages, unsigned access,
                               uint32_t generation) {
  using gdma::RegionDescriptor;
  using gdma::memory_key::Tag;
  if (start + (bytes - 1) < start) return false;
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
  return true;
}

}  // namespace mana
