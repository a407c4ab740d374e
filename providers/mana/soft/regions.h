// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Copying to and from registered memory by the CPU, with the checks that the adapter would make.
#pragma once

#include "gdma/page_table.h"
#include "providers/mana/datapath/base/heap.h"
#include "providers/mana/datapath/base/list.h"
#include "providers/mana/datapath/base/spin_lock.h"
#include "providers/mana/datapath/base/work_ring.h"
#include "providers/mana/kernel/threads.h"

namespace mana {

// An MR of the process's own memory. The CPU cannot reach the other kinds by their keys.
struct Region {
  uint64_t iova;
  uint64_t length;
  std::byte* start;
  uint32_t lkey;
  bool writable;
};

class RegionAccess;

// The regions of one PD, by key.
class RegionTable {
 public:
  struct Entry : Region {
    Entry* next;
  };

  RegionTable() = default;
  RegionTable(const RegionTable&) = delete;

  // It cannot fail: without memory for more buckets, the chains grow longer.
  void add(Entry& entry);
  // Returns once no copy uses the region any more.
  void remove(Entry& entry);

 private:
  friend class RegionAccess;
  static constexpr uint32_t kInitialBits = 3;

  Entry*& bucket_of(uint32_t lkey) const { return buckets_[(lkey * 0x9e37'79b9u) >> shift_]; }
  size_t bucket_count() const { return size_t{1} << (32 - shift_); }
  void link(Entry& entry) { entry.next = std::exchange(bucket_of(entry.lkey), &entry); }
  void grow();
  Region find(uint32_t lkey);  // an empty one if there is none

  kernel::Mutex mutex_;  // orders changes, and is taken before a user's lock
  List<RegionAccess> users_;
  size_t count_ = 0;

  SpinLock buckets_lock_;  // taken after a user's lock
  std::array<Entry*, 1u << kInitialBits> initial_{};
  Entry** buckets_ = initial_.data();
  uint32_t shift_ = 32 - kInitialBits;
  OwnedArray<Entry*> grown_;
};

// One queue's way to a PD's memory. It remembers the regions that it used last, so that queues
// share no lock while they copy. The queue must hold its own lock, which it names here, during each
// copy; that is what makes deregistration wait.
class RegionAccess : public Link<RegionAccess> {
 public:
  RegionAccess(RegionTable& table, SpinLock& lock);
  ~RegionAccess();

  // Fills the list from its start. Gives success, LOC_LEN_ERR if the list is too short, or
  // LOC_PROT_ERR. An SGE that the data does not reach is not checked.
  MANA_INLINE ibv_wc_status scatter(std::span<const std::byte> data, SgeList sges) {
    if (MANA_LIKELY(!sges.empty() && data.size() <= sges[0].length)) {
      const Region& region = remembered(sges[0].lkey, true);
      if (MANA_LIKELY(covers(region, sges[0]))) {
        __builtin_memcpy(address_in(region, sges[0]), data.data(), data.size());
        return IBV_WC_SUCCESS;
      }
    }
    return scatter_any(data, sges);
  }

  // Copies all of the list to `to`, which must have room. Gives success or LOC_PROT_ERR.
  ibv_wc_status gather(SgeList sges, std::byte* to);

 private:
  friend class RegionTable;
  static constexpr size_t kRemembered = 8;

  MANA_INLINE Region& remembered(uint32_t lkey, bool write) {
    return recent_[write][gdma::memory_key::Index::get(lkey) % kRemembered];
  }
  static MANA_INLINE bool covers(const Region& region, const ibv_sge& sge) {
    const uint64_t offset = sge.addr - region.iova;
    return region.lkey == sge.lkey && offset < region.length &&
           sge.length <= region.length - offset;
  }
  static MANA_INLINE std::byte* address_in(const Region& region, const ibv_sge& sge) {
    return region.start + (sge.addr - region.iova);
  }
  std::byte* translate(const ibv_sge& sge, bool write);
  ibv_wc_status scatter_any(std::span<const std::byte> data, SgeList sges);

  std::array<std::array<Region, kRemembered>, 2> recent_{};  // those read, and those written
  RegionTable& table_;
  SpinLock& lock_;
};

inline uint64_t total_length(SgeList sges) {
  uint64_t total = 0;
  for (const ibv_sge& sge : sges) total += sge.length;
  return total;
}

}  // namespace mana
