// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Completion queues.
//
// The adapter writes each side of a QP into one fixed ring and never checks for room. Besides
// receives it adds a few CQEs per QP that the application cannot know of. So every side that joins
// a CQ is given a place in a ring with room for its worst case, and if there is none, a larger ring
// is added. That is also how a CQ grows.
#pragma once

#include <optional>

#include "providers/mana/datapath/poll/completion_queue.h"
#include "providers/mana/kernel/commands.h"
#include "providers/mana/verbs/memory/pd.h"
#include "providers/mana/verbs/memory/queue_memory.h"

namespace mana {

// The most CQEs that can be waiting.
struct CqLoad {
  uint64_t completions = 0;  // the application counts these, and keeps them within the CQ's size
  uint64_t overhead = 0;     // progress and errors
};

class Cq : public ibv_cq_ex, public Shared {
 public:
  class Place;

  static Cq& of(ibv_cq_ex* cq) { return static_cast<Cq&>(*cq); }
  static Cq& of(ibv_cq* cq) { return of(reinterpret_cast<ibv_cq_ex*>(cq)); }
  ibv_cq* verbs() { return ibv_cq_ex_to_cq(this); }

  Cq(ibv_context* owner, ibv_pd* parent_domain);

  int open(const ibv_cq_init_attr_ex& attr, bool shared);
  int resize(int entries);
  int close();

  CompletionQueue& queue() { return *queue_; }
  // The completion at which ibv_start_poll's batch stands.
  ibv_wc& current() { return current_; }
  // It guards current() and nothing else, so no verb but another batch ever waits for a batch.
  SpinLock& batch_lock() { return *batch_lock_; }

  // An Ethernet CQ is the application's to read, and gets its id with its QP.
  bool ethernet() const { return ethernet_; }
  // Without a QP or the application's memory it is merely empty, and may be polled and armed.
  bool read_by_application() const {
    return ethernet_ && (first_.memory.external() || first_.created.id != uapi::CqResponse::kNoId);
  }
  manadv_cq describe() const;
  void set_ethernet_id(uint32_t id);

 private:
  struct Ring {
    explicit Ring(const manadv_ctx_allocators& allocators = {}) : memory(allocators) {}

    std::span<gdma::Cqe> entries() const;
    bool holds(CqLoad more, uint64_t cq_size) const;

    QueueMemory memory;
    kernel::CreatedCq created{};
    CqLoad load;
  };
  struct FurtherRing : Ring {
    std::optional<CqRing> reader;
    Owned<FurtherRing> older;
  };

  int size();
  int check_size(int64_t entries);
  int find_room(CqLoad load, Ring*& ring);
  int add_ring();
  // Gives the first ring, and then the newest, for which `test` is true.
  template <class Test>
  Ring* find_ring(Test test);

  ibv_wc current_{};
  std::optional<SpinLock> batch_lock_;
  std::optional<CompletionQueue> queue_;

  Use<Pd> parent_domain_;
  uint32_t vector_ = 0;
  bool ethernet_ = false;
  kernel::Mutex control_mutex_;  // guards the size, the rings and their loads
  Ring first_;
  Owned<FurtherRing> newest_;
};

// One side of a QP in its CQ.
class Cq::Place {
 public:
  explicit Place(ibv_cq* cq) : cq_(&of(cq)) {}
  ~Place();

  int reserve(Tracker::Side side, CqLoad load);
  uint32_t ring_handle() const { return ring_->created.handle; }
  CompletionQueue& queue() const { return cq_->queue(); }

 private:
  Use<Cq> cq_;
  Ring* ring_ = nullptr;
  CqLoad load_;
};

}  // namespace mana
