// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Shared receive queues, and the staging memory of the QPs that use them.
#pragma once

#include "providers/mana/soft/staged_receiver.h"
#include "providers/mana/verbs/memory/domain_pages.h"

namespace mana {

class Srq : public ibv_srq, public Shared {
 public:
  class Membership;

  static Srq& of(ibv_srq* srq) { return static_cast<Srq&>(*srq); }
  static void advertise(ibv_device_attr& device);

  explicit Srq(ibv_pd* owner);

  int open(ibv_srq_attr& attr);
  int close();
  int modify(const ibv_srq_attr& attr, int mask);
  ibv_srq_attr query() { return {queue_.depth(), queue_.max_sges(), queue_.limit()}; }

  int post(ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
    const int error = queue_.post(wr);
    return MANA_LIKELY(error == 0) ? 0 : finish_post(error, wr, bad_wr);
  }

  // The most staging buffers that a QP created now will ever have.
  uint32_t staging_depth();

 private:
  static void report_limit(void* owner);
  int finish_post(int error, ibv_recv_wr* wr, ibv_recv_wr** bad_wr);

  // These need the mutex.
  uint32_t staging_count() const;
  int make_room_for(const ibv_recv_wr* list);
  int set_buffer_size(uint64_t bytes);

  Use<Pd> pd_;  // outlives the queue, which uses its regions
  SharedQueue queue_;
  uint64_t budget_bytes_ = 0;
  soft::Event limit_event_;

  kernel::Mutex mutex_;        // taken after a QP's mutex
  uint32_t buffer_bytes_ = 0;  // of a staging buffer; 0 until the size is known
  uint32_t staged_count_ = 0;  // the QPs that have staging, which fix its size
  List<Membership> unstaged_;  // those that can receive, and wait for the size
};

// One QP's use of an SRQ. Its calls follow the QP's states, and must not overlap.
class Srq::Membership : public Link<Membership> {
 public:
  Membership(ibv_srq* srq, Pd& pd, RecvQueue& queue, Notifier& notifier, uint32_t depth);
  ~Membership() { release(); }

  // Before RTR. The QP gets its staging now, or with the SRQ's first buffer.
  int prepare();
  // In ERR.
  void stop_waiting();
  // After the QP's tracker has been reset or detached, or if none of the staging has been posted.
  void release();

  void hold_doorbells(bool hold) { receiver_.hold_doorbells(hold); }

 private:
  friend class Srq;

  struct Staging {
    DomainPages pages;
    PrivateMr mr;
  };

  int stage();

  StagedReceiver receiver_;
  Use<Srq> srq_;
  Pd& pd_;
  uint32_t depth_;
  std::optional<Staging> staging_;
};

ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr);
int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask);
int query_srq(ibv_srq* srq, ibv_srq_attr* attr);
int destroy_srq(ibv_srq* srq);
int post_srq_recv(ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad_wr);

}  // namespace mana
