// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/poll/route_table.h"

namespace mana {

void RouteTable::grow(OwnedArray<Bucket>& buckets, uint32_t count) {
  const std::span old_buckets(buckets_, bucket_count());
  buckets_ = buckets.get();
  shift_ = 32 - std::countr_zero(count);
  for (Bucket& bucket : old_buckets) {
    for (const bool is_sq : {false, true}) {
      while (Tracker* tracker = bucket[is_sq]) {
        bucket[is_sq] = tracker->next_route_[is_sq];
        link(*tracker, chained_name(*tracker, is_sq));
      }
    }
  }
  grown_.swap(buckets);
}

void RouteTable::insert(Tracker& tracker) {
  for (const bool is_sq : {false, true}) {
    const QueueName name = chained_name(tracker, is_sq);
    if (name == QueueName::none()) continue;
    // The kernel may reuse an id before the thread that destroyed its QP gets to remove it.
    if (Tracker* previous_owner = find(name)) unlink(*previous_owner);
    link(tracker, name);
  }
  ++count_;
}

void RouteTable::remove(Tracker& tracker) {
  unlink(tracker);
  --count_;
}

void RouteTable::link(Tracker& tracker, QueueName name) {
  tracker.next_route_[name.is_sq()] = std::exchange(bucket_of(name)[name.is_sq()], &tracker);
}

void RouteTable::unlink(Tracker& tracker) {
  for (const bool is_sq : {false, true}) {
    Tracker** slot = &bucket_of(chained_name(tracker, is_sq))[is_sq];
    while (*slot && *slot != &tracker) slot = &(*slot)->next_route_[is_sq];
    if (*slot) *slot = tracker.next_route_[is_sq];
  }
}

}  // namespace mana
