// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/soft/shared_queue.h"

#include <cerrno>

namespace mana {

bool SharedQueue::allocate(uint32_t depth, uint32_t max_sges) {
  depth_ = depth;
  max_sges_ = max_sges;
  index_mask_ = std::bit_ceil(depth) - 1;
  slots_ = make_zeroed_array<Slot>(size_t{std::bit_ceil(depth)} * (1 + max_sges));
  return bool(slots_);
}

int SharedQueue::post(ibv_recv_wr*& wr) {
  const Guard guard(lock_);
  const uint32_t first = head_;
  int error = 0;
  while (wr && !(error = push(*wr))) wr = wr->next;
  if (MANA_UNLIKELY(!waiters_.empty())) alert_waiters(head_ - first);
  return error;
}

MANA_INLINE int SharedQueue::push(const ibv_recv_wr& wr) {
  const SgeList sges(wr.sg_list, uint32_t(wr.num_sge));
  if (MANA_UNLIKELY(sges.size() > max_sges_)) return EINVAL;
  if (MANA_UNLIKELY(head_ - tail_ == depth_)) return ENOMEM;
  Slot* slot = slots_of(head_);
  slot->header = {wr.wr_id, sges.size()};
  uint64_t bytes = 0;
  for (const ibv_sge& sge : sges) {
    (++slot)->sge = sge;
    bytes += sge.length;
  }
  if (MANA_UNLIKELY(bytes >= too_large_bytes_)) return EMSGSIZE;
  ++head_;
  return 0;
}

void SharedQueue::accept_buffers_below(uint64_t bytes) {
  const Guard guard(lock_);
  too_large_bytes_ = bytes;
}

// One waiter for each buffer, so that the cost of a post does not grow with the number of QPs.
void SharedQueue::alert_waiters(uint32_t count) {
  for (; count != 0 && !waiters_.empty(); --count) {
    Waiter& waiter = *waiters_.pop_front();
    waiter.notifier.alert(waiter.tracker);
  }
}

void SharedQueue::withdraw(Waiter& waiter) {
  const Guard guard(lock_);
  waiters_.remove(waiter);
  if (head_ != tail_) alert_waiters(1);
}

uint32_t SharedQueue::limit() {
  const Guard guard(lock_);
  return limit_;
}

void SharedQueue::set_limit(uint32_t limit) {
  const Guard guard(lock_);
  limit_ = limit;
}

[[gnu::cold]] void SharedQueue::report_limit() {
  limit_ = 0;
  on_limit_.call(on_limit_.owner);
}

}  // namespace mana
