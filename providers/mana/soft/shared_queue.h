// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The buffers of a shared receive queue. The adapter never sees them: each QP receives into staging
// buffers of its own (see StagedReceiver), and a poll copies a message into the oldest buffer here.
#pragma once

#include <optional>

#include "providers/mana/datapath/poll/notifier.h"
#include "providers/mana/soft/regions.h"

namespace mana {

class SharedQueue {
 public:
  // A QP's place among those that have a message and no buffer for it.
  struct Waiter : Link<Waiter> {
    Waiter(Notifier& its_notifier, Tracker& its_tracker)
        : notifier(its_notifier), tracker(its_tracker) {}

    Notifier& notifier;
    Tracker& tracker;
  };

  struct Taken {
    uint64_t wr_id;
    ibv_wc_status status;
  };

  // Called under the queue's lock when the buffers fall below the limit.
  struct LimitHandler {
    void (*call)(void* owner);
    void* owner;
  };

  SharedQueue(RegionTable& regions, LimitHandler on_limit)
      : memory_(regions, lock_), on_limit_(on_limit) {}

  [[nodiscard]] bool allocate(uint32_t depth, uint32_t max_sges);
  uint32_t depth() const { return depth_; }
  uint32_t max_sges() const { return max_sges_; }

  // Posts the list, and leaves `list` at the request that was refused, if any. EMSGSIZE means that
  // accept_buffers_below() has not yet allowed a buffer so large.
  int post(ibv_recv_wr*& list);
  void accept_buffers_below(uint64_t bytes);

  uint32_t limit();
  void set_limit(uint32_t limit);

  // Copies a message into the oldest buffer, and takes that buffer even if the copy fails. Without
  // one the waiter is listed instead, and is alerted when one has been posted.
  std::optional<Taken> take(std::span<const std::byte> message, Waiter& waiter);
  // The same where nothing else follows from it. Otherwise it takes no buffer and returns false.
  MANA_INLINE bool try_take(std::span<const std::byte> message, uint64_t& wr_id) {
    const Guard guard(lock_);
    if (MANA_UNLIKELY(head_ - tail_ <= limit_ || copy_to_oldest(message, wr_id) != IBV_WC_SUCCESS))
      return false;
    ++tail_;
    return true;
  }

  // For a waiter that may have been alerted, and no longer wants a buffer.
  void withdraw(Waiter& waiter);

 private:
  // A buffer is a header, followed by its SGEs.
  union Slot {
    struct {
      uint64_t wr_id;
      uint64_t sge_count;
    } header;
    ibv_sge sge;
  };

  MANA_INLINE Slot* slots_of(uint32_t index) const {
    return slots_.get() + ((index * buffer_slots_) & slot_mask_);
  }
  MANA_INLINE ibv_wc_status copy_to_oldest(std::span<const std::byte> message, uint64_t& wr_id) {
    const Slot* buffer = slots_of(tail_);
    wr_id = buffer->header.wr_id;
    return memory_.scatter(message, {&buffer[1].sge, buffer->header.sge_count});
  }
  int store(Slot* buffer, const ibv_recv_wr& wr) const;
  void alert_waiters(uint32_t count);

  SpinLock lock_;  // taken after a CQ's lock, and before its notifier's
  uint32_t head_ = kFirstRecordIndex;
  uint32_t tail_ = kFirstRecordIndex;
  uint32_t limit_ = 0;
  uint32_t depth_ = 0;
  uint32_t max_sges_ = 0;
  uint32_t buffer_slots_ = 0;  // a power of two
  uint32_t slot_mask_ = 0;
  uint64_t too_large_bytes_ = 0;
  OwnedArray<Slot> slots_;
  // While any is listed, there is an alerted waiter on its way for each buffer.
  List<Waiter> waiters_;
  RegionAccess memory_;
  LimitHandler on_limit_;
  // Those on their way. If another QP takes their buffers, they are the first to get the next.
  List<Waiter> alerted_;
};

}  // namespace mana
