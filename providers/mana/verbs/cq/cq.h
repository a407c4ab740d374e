// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Completion queues.
#pragma once

#include "providers/mana/verbs/cq/cq_rings.h"

namespace mana {

class Cq : public ibv_cq_ex, public Shared {
 public:
  class Membership;

  static Cq& of(ibv_cq_ex* cq) { return static_cast<Cq&>(*cq); }
  static Cq& of(ibv_cq* cq) { return of(reinterpret_cast<ibv_cq_ex*>(cq)); }
  ibv_cq* verbs() { return ibv_cq_ex_to_cq(this); }

  Cq(ibv_context* owner, ibv_pd* parent_domain, bool shared);

  int open(const ibv_cq_init_attr_ex& attr);
  int resize(int entries);
  int close();

  CompletionQueue& queue() { return queue_; }
  // The completion at which ibv_start_poll's batch stands.
  ibv_wc& current() { return current_; }
  // It guards current() and nothing else, so no verb but another batch ever waits for a batch.
  SpinLock& batch_lock() { return batch_lock_; }

  // An Ethernet CQ is the application's to read, and gets its id with its QP.
  bool ethernet() const { return ethernet_; }
  // Without a QP or the application's memory it is merely empty, and may be polled and armed.
  bool read_by_application() const;
  manadv_cq describe() const;
  void set_ethernet_id(uint32_t id);

 private:
  int size();

  ibv_wc current_{};
  SpinLock batch_lock_;
  CompletionQueue queue_;

  Use<Pd> parent_domain_;
  bool ethernet_ = false;
  kernel::Mutex control_mutex_;  // guards the size and the rings
  CqRings rings_;
};

// Keeps room in a CQ for one side of a QP.
class Cq::Membership {
 public:
  explicit Membership(ibv_cq* cq) : cq_(&of(cq)) {}
  ~Membership();

  int join(Tracker::Side side, CqLoad load);
  uint32_t ring_handle() const { return ring_->created.handle; }
  CompletionQueue& queue() const { return cq_->queue(); }

 private:
  Use<Cq> cq_;
  CqRings::Ring* ring_ = nullptr;
  CqLoad load_;
};

}  // namespace mana
