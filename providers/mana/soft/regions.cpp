// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/soft/regions.h"

#include <algorithm>

namespace mana {

void RegionTable::add(Entry& entry) {
  const Guard guard(mutex_);
  if (++count_ > bucket_count()) grow();
  const Guard buckets_guard(buckets_lock_);
  link(entry);
}

void RegionTable::grow() {
  auto buckets = make_zeroed_array<Entry*>(2 * bucket_count());
  if (!buckets) return;
  const Guard guard(buckets_lock_);
  const std::span old(buckets_, bucket_count());
  buckets_ = buckets.get();
  --shift_;
  for (Entry* entry : old) {
    while (entry) link(*std::exchange(entry, entry->next));
  }
  grown_.swap(buckets);
}

void RegionTable::remove(Entry& entry) {
  const Guard guard(mutex_);
  --count_;
  {
    const Guard buckets_guard(buckets_lock_);
    Entry** place = &bucket_of(entry.lkey);
    while (*place != &entry) place = &(*place)->next;
    *place = entry.next;
  }
  for (RegionAccess& user : users_) {
    const Guard user_guard(user.lock_);
    user.remembered(entry.lkey, false) = user.remembered(entry.lkey, true) = {};
  }
}

Region RegionTable::find(uint32_t lkey) {
  const Guard guard(buckets_lock_);
  const Entry* entry = bucket_of(lkey);
  while (entry && entry->lkey != lkey) entry = entry->next;
  return entry ? static_cast<Region>(*entry) : Region{};
}

RegionAccess::RegionAccess(RegionTable& table, SpinLock& lock) : table_(table), lock_(lock) {
  const Guard guard(table_.mutex_);
  table_.users_.push_back(*this);
}

RegionAccess::~RegionAccess() {
  const Guard guard(table_.mutex_);
  table_.users_.remove(*this);
}

std::byte* RegionAccess::translate(const ibv_sge& sge, bool write) {
  Region& region = remembered(sge.lkey, write);
  if (!covers(region, sge)) {
    const Region found = table_.find(sge.lkey);
    if (!covers(found, sge) || (write && !found.writable)) return nullptr;
    region = found;
  }
  return address_in(region, sge);
}

ibv_wc_status RegionAccess::scatter_any(std::span<const std::byte> data, SgeList sges) {
  if (data.size() > total_length(sges)) return IBV_WC_LOC_LEN_ERR;
  for (const ibv_sge& sge : sges) {
    const size_t count = std::min<size_t>(sge.length, data.size());
    if (count == 0) continue;
    std::byte* to = translate(sge, true);
    if (!to) return IBV_WC_LOC_PROT_ERR;
    std::memcpy(to, data.data(), count);
    data = data.subspan(count);
  }
  return IBV_WC_SUCCESS;
}

ibv_wc_status RegionAccess::gather(SgeList sges, std::byte* to) {
  for (const ibv_sge& sge : sges) {
    if (sge.length == 0) continue;
    const std::byte* from = translate(sge, false);
    if (!from) return IBV_WC_LOC_PROT_ERR;
    to = std::copy_n(from, sge.length, to);
  }
  return IBV_WC_SUCCESS;
}

}  // namespace mana
