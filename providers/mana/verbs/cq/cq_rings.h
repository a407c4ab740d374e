// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The rings behind one CQ.
//
// The adapter writes each side of a QP into one fixed ring and never checks for room. Besides
// receives it adds a few CQEs per QP that the application cannot know of. So every side that joins
// a CQ is given a ring with room for its worst case, and if there is none, a ring is added. A ring
// that no QP uses is kept for later ones, but is not polled.
#pragma once

#include <optional>

#include "providers/mana/datapath/poll/completion_queue.h"
#include "providers/mana/kernel/commands.h"
#include "providers/mana/verbs/memory/pd.h"
#include "providers/mana/verbs/memory/queue_memory.h"

namespace mana {

// The most CQEs that one side of a QP can have waiting.
struct CqLoad {
  uint64_t completions = 0;  // the application counts these, and keeps them within the CQ's size
  uint64_t overhead = 0;     // progress and errors; every side has some
};

// Calls must not overlap.
class CqRings {
 public:
  struct Ring {
    explicit Ring(const manadv_ctx_allocators& allocators) : memory(allocators) {}

    std::span<gdma::Cqe> entries() const;
    bool used() const { return load.overhead != 0; }
    // The most CQEs that could be waiting in a CQ of this size, if `more` joined the ring.
    uint64_t worst_case(uint64_t cq_size, CqLoad more = {}) const;

    QueueMemory memory;
    kernel::CreatedCq created{};
    std::optional<CqRing> reader;
    CqLoad load;
    uint64_t deepest_queue = 0;
    bool polled = false;
    Owned<Ring> older;
  };

  CqRings(ibv_cq& cq, CompletionQueue& queue, Pd* parent_domain)
      : cq_(cq), queue_(queue), parent_domain_(parent_domain) {}

  // Makes the kernel's CQ, with the first ring. These functions give 0 or an errno.
  int open(const ibv_cq_init_attr_ex& attr, const manadv_ctx_allocators& allocators, bool ethernet);
  int close();
  Ring& first() const { return *first_; }

  int join(CqLoad load, Ring*& ring);
  void leave(Ring& ring, CqLoad load);

  // Whether a CQ of this size would let the QPs that have joined overrun a ring.
  bool could_overrun_at(uint64_t cq_size) const;

 private:
  uint64_t entries_for(uint64_t cq_size) const;
  int add_ring(uint64_t entries, const manadv_ctx_allocators& allocators, uint32_t told_entries);
  int add_ring_within_limits(uint64_t entries, uint64_t needed = 0);
  Ring* find_room(CqLoad load) const;
  void poll_only_used_rings_and(Ring& wanted);

  ibv_cq& cq_;
  CompletionQueue& queue_;
  Pd* parent_domain_;
  ibv_comp_channel* channel_ = nullptr;
  uint32_t vector_ = 0;
  bool ethernet_ = false;
  uint64_t most_ring_entries_ = UINT64_MAX;  // until firmware refuses a ring
  Ring* first_ = nullptr;
  Owned<Ring> newest_;
};

}  // namespace mana
