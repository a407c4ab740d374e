// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Turns ranges of MRs into an FMR's page table. This runs once per I/O.
#include <algorithm>
#include <bit>
#include <cstring>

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

constexpr uint32_t descriptor_flags(unsigned access) {
  using namespace gdma::region_access;
  const uint32_t rights = kLocalRead | kInvalidate | kFmr |
                          (access & IBV_ACCESS_LOCAL_WRITE ? kLocalWrite : 0) |
                          (access & IBV_ACCESS_REMOTE_READ ? kRemoteRead : 0) |
                          (access & IBV_ACCESS_REMOTE_WRITE ? kRemoteWrite : 0);
  return gdma::region_flags::Access::put(rights) |
         gdma::region_flags::AddressType::put(gdma::region_flags::kVirtualAddress);
}

}  // namespace

class Fmr::TableWriter {
 public:
  // `spare_pages` is how many the table has beyond one for each range.
  TableWriter(const Fmr& fmr, Sources& sources, uint32_t spare_pages, bool writes)
      : domain_(fmr.domain),
        sources_(sources),
        first_(reinterpret_cast<uint64_t*>(fmr.table.addr)),
        next_(first_),
        spare_pages_(spare_pages),
        writes_(writes) {}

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
    const uintptr_t offset = start - address_of(mr_->addr);
    if (offset >= mr_->length || range.length - 1 >= mr_->length - offset) return false;

    const uint64_t head = start & kOffsetMask;
    const uint64_t tail = -(start + range.length) & kOffsetMask;
    const uint64_t count = (head + range.length + tail) >> kPageShift;
    if ((head && !first) || (tail && !last) || count - 1 > spare_pages_) return false;
    spare_pages_ -= count - 1;
    unused_bytes_ += head + tail;
    const uint64_t* entries = entry_of(start);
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
    const uint64_t* entries = entry_of(start);
    for (; range != end && range->mr == mr_ && range->length == kPageBytes; ++range) {
      // Rotating makes the index of an unaligned address huge.
      const uint64_t index = std::rotr(address_of(range->addr) - start, kPageShift);
      if (index >= count) break;
      *next_++ = entries[index];
    }
    return range;
  }

  MANA_INLINE bool switch_to(Mr& mr) {
    if (mr.fmr_domain != domain_ || (writes_ && !mr.writable)) return false;
    if (!mr.ever_mapped.load(std::memory_order_relaxed)) {
      mr.ever_mapped.store(true, std::memory_order_relaxed);
    }
    sources_.mrs[source_count_++].store(&mr, std::memory_order_relaxed);
    mr_ = &mr;
    return true;
  }

  const uint64_t* entry_of(uintptr_t address) const {
    return mr_->page_entries.get() +
           ((address >> kPageShift) - (address_of(mr_->addr) >> kPageShift));
  }

  const void* domain_;
  Sources& sources_;
  uint64_t* first_;
  uint64_t* next_;
  const Mr* mr_ = nullptr;
  uint32_t source_count_ = 0;
  uint32_t spare_pages_;
  uint32_t unused_bytes_ = 0;  // of the first and the last page
  bool writes_;
};

int Fmr::map(std::span<const manadv_fmr_range> ranges, uint64_t start, unsigned access) {
  const std::optional<uint32_t> generation = state->begin_mapping();
  if (!generation) return EBUSY;
  if (ranges.empty()) return 0;

  const bool writes = access & IBV_ACCESS_LOCAL_WRITE;
  if (ranges.size() > max_pages || (access & ~kMappableAccess) ||
      (!writes && (access & IBV_ACCESS_REMOTE_WRITE)) ||
      ((start ^ address_of(ranges[0].addr)) & kOffsetMask)) {
    return EINVAL;
  }
  TableWriter writer(*this, sources_[*generation & 1], max_pages - ranges.size(), writes);
  if (!writer.write(ranges) || start + (writer.length() - 1) < start) return EINVAL;

  table.length = gdma::page_table_bytes(writer.pages());
  *reinterpret_cast<gdma::RegionDescriptor*>(table.addr + table.length -
                                             sizeof(gdma::RegionDescriptor)) = {
      .flags = descriptor_flags(access), .iova = start, .length = writer.length()};

  using gdma::memory_key::Tag;
  lkey = (created_.lkey & ~Tag::kMask) | Tag::put(*generation);
  rkey = (created_.rkey & ~Tag::kMask) | Tag::put(*generation);
  iova = start;
  length = writer.length();
  state->finish_mapping();
  return 0;
}

}  // namespace mana
