// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/soft/shared_queue.h"

#include <cerrno>

namespace mana {

bool SharedQueue::allocate(uint32_t depth, uint32_t max_sges) {
  depth_ = depth;
  max_sges_ = max_sges;
  buffer_slots_ = std::bit_ceil(1 + max_sges);
  slot_mask_ = std::bit_ceil(depth) * buffer_slots_ - 1;
  slots_ = make_zeroed_array<Slot>(slot_mask_ + 1);
  return bool(slots_);
}

int SharedQueue::post(ibv_recv_wr*& list) {
  const Guard guard(lock_);
  const uint32_t full_at = tail_ + depth_;
  uint32_t head = head_;
  ibv_recv_wr* wr = list;
  int error = 0;
  for (; wr; wr = wr->next, ++head) {
    error = MANA_UNLIKELY(head == full_at) ? ENOMEM : store(slots_of(head), *wr);
    if (MANA_UNLIKELY(error)) break;
  }
  list = wr;
  const uint32_t count = head - std::exchange(head_, head);
  if (MANA_UNLIKELY(!waiters_.empty())) alert_waiters(count);
  return error;
}

MANA_INLINE int SharedQueue::store(Slot* buffer, const ibv_recv_wr& wr) const {
  const SgeList sges(wr.sg_list, uint32_t(wr.num_sge));
  buffer->header = {wr.wr_id, sges.size()};
  uint64_t bytes = 0;
  if (MANA_LIKELY(sges.size() == 1)) {
    buffer[1].sge = sges[0];
    bytes = sges[0].length;
  } else {
    if (sges.size() > max_sges_) return EINVAL;
    for (const ibv_sge& sge : sges) bytes += ((++buffer)->sge = sge).length;
  }
  return bytes < too_large_bytes_ ? 0 : EMSGSIZE;
}

std::optional<SharedQueue::Taken> SharedQueue::take(std::span<const std::byte> message,
                                                    Waiter& waiter) {
  const Guard guard(lock_);
  if (head_ == tail_) {
    waiters_.prepend(alerted_);
    waiters_.push_back(waiter);
    return {};
  }
  waiters_.remove(waiter);
  Taken taken{};
  taken.status = copy_to_oldest(message, taken.wr_id);
  if (head_ - ++tail_ < limit_) {
    limit_ = 0;
    on_limit_.call(on_limit_.owner);
  }
  return taken;
}

void SharedQueue::accept_buffers_below(uint64_t bytes) {
  const Guard guard(lock_);
  too_large_bytes_ = bytes;
}

// One waiter for each buffer, so that the cost of a post does not grow with the number of QPs.
void SharedQueue::alert_waiters(uint32_t count) {
  for (; count != 0 && !waiters_.empty(); --count) {
    Waiter& waiter = *waiters_.pop_front();
    alerted_.push_back(waiter);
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

}  // namespace mana
