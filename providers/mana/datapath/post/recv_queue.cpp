// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/post/recv_queue.h"

namespace mana {

RecvQueue::RecvQueue(const Config& config)
    : lock_(config.shared),
      count_mask_(config.tracker.datagram ? 0 : 0xff),  // the kernel's UD QPs give no count
      max_sges_(uint16_t(config.max_sges)),
      ring_(config.ring),
      records_(config.tracker.records),
      doorbell_(config.doorbell),
      depth_(config.depth),
      notifier_(config.notifier),
      tracker_(config.tracker, posted_) {
  // All that a plain receive touches fills one cache line, which the poller only reads.
  MANA_ASSERT_ENDS_BY(RecvQueue, doorbell_, cpu::kCacheLineBytes);
}

[[gnu::noinline]] int RecvQueue::post_any_and_unlock(ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  int error = 0;
  while (wr && !(error = push_any(*wr))) wr = push_plain_run(wr->next);
  if (error) *bad_wr = wr;
  if (unpublished() != 0) publish();
  lock_.unlock();
  return error;
}

int RecvQueue::push_any(const ibv_recv_wr& wr) {
  if (uint32_t(wr.num_sge) > max_sges_) return EINVAL;
  if (index_ == index_limit_) {
    if (gate_.closed()) return EINVAL;
    const uint32_t free = depth_ - (index_ - tracker_.retired_index());
    if (free == 0) return ENOMEM;
    if (unpublished() == gdma::doorbell::kMaxWqeCount) publish();
    index_limit_ = index_ + std::min(free, gdma::doorbell::kMaxWqeCount - unpublished());
  }
  push(ring_, records_[index_++], head_bytes_, wr.wr_id, SgeList(wr.sg_list, wr.num_sge));
  return 0;
}

void RecvQueue::open() {
  tracker_.start();
  gate_.set(Gate::kOpen);
}

void RecvQueue::close() {
  const Guard guard(lock_);
  gate_.set(Gate::kClosed);
  index_limit_ = index_;
  head_bytes_ = 0;
}

}  // namespace mana
