// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What is known of a fast-registration region (FMR), shared without a lock between the threads that
// map, post and poll. It errs towards "the adapter may still use it".
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "gdma/page_table.h"
#include "providers/mana/datapath/base/cpu.h"
#include "providers/mana/datapath/base/heap.h"

namespace mana {

// Each mapping has a generation, whose low byte is the tag of its keys. The rest tells it from the
// mapping 256 earlier, whose unsignaled registration may still await its retirement. A mapping can
// be prepared while the one before is still being invalidated, so two generations matter at a time.
class FmrState {
 public:
  struct Snapshot {
    uint32_t generation;
    bool current_needs_pages;
    bool previous_needs_pages;
    bool table_in_flight;
    bool key_left_behind;  // a key may be valid, and no outstanding request will settle that
  };

  struct Invalidation {
    uint32_t generation;
    bool sure;  // the key is valid and nobody else in this process is invalidating it
  };

  // For a new FMR whose keys have this tag. Records of the index's earlier owner match nothing.
  void adopt(uint32_t tag);
  Snapshot snapshot() const;

  // The PD of the FMR that has this key index, or null once the FMR has been freed.
  const void* domain() const { return domain_.load(std::memory_order_relaxed); }
  void set_domain(const void* domain) { domain_.store(domain, std::memory_order_relaxed); }

  // Gives the generation to map, or nothing while the page table or the key is in use.
  std::optional<uint32_t> begin_mapping();
  void finish_mapping();

  bool can_register() const { return word_.load(std::memory_order_acquire) & kMapped; }
  // Whether the key before may have survived its invalidation, which would fail a registration.
  bool previous_in_doubt() const {
    return word_.load(std::memory_order_acquire) & kPreviousFlushed;
  }
  uint32_t registration_posted();
  // In place of registration_posted(), for a QP in ERR, whose requests never reach the adapter.
  uint32_t registration_discarded();
  void registration_withdrawn();
  void registration_ended(uint32_t generation, bool succeeded);

  // The generation that a key with this tag belongs to, or one that matches nothing.
  uint32_t generation_of_tag(uint32_t tag) const {
    return generation_in(word_.load(std::memory_order_acquire), tag);
  }
  // Whether the key is known to be dead although its registration was reported flushed, so that the
  // application has to take it for valid.
  bool flushed_and_dead(uint32_t tag) const;
  Invalidation invalidation_posted(uint32_t tag);
  void invalidation_ended(uint32_t generation, bool succeeded);

 private:
  enum : uint32_t {
    kMapped = 1 << 0,  // the table is ready to post
    kPosted = 1 << 1,  // the adapter may have seen this generation's tag
    kTableInFlight = 1 << 2,
    kLive = 1 << 3,  // the key may be valid
    kInvalidationPosted = 1 << 4,
    kPreviousLive = 1 << 5,
    kFlushed = 1 << 6,          // a request for this key ended without success
    kPreviousFlushed = 1 << 7,  // so did the previous key's invalidation; implies kPreviousLive
    kPrevious = kPreviousLive | kPreviousFlushed,
  };
  using Generation = gdma::Field<8, 24>;

  static uint32_t generation_in(uint32_t word, uint32_t tag) {
    const uint32_t age = uint8_t(Generation::get(word) - tag);
    return Generation::get(word - Generation::put(age));
  }

  template <class Change>
  uint32_t update(Change change);

  std::atomic<uint32_t> word_;
  std::atomic<const void*> domain_;
};

template <class Change>
MANA_INLINE uint32_t FmrState::update(Change change) {
  uint32_t word = word_.load(std::memory_order_acquire);
  uint32_t changed;
  do {
    changed = change(word);
  } while (changed != word && !word_.compare_exchange_weak(word, changed));
  return changed;
}

MANA_INLINE std::optional<uint32_t> FmrState::begin_mapping() {
  const uint32_t result = update([](uint32_t word) {
    if (!(word & kPosted)) return word & ~kMapped;
    const uint32_t next = Generation::put(Generation::get(word) + 1);
    if (!(word & (kTableInFlight | kLive | kPreviousLive))) return next;
    const bool ending =
        (word & (kTableInFlight | kPreviousLive | kInvalidationPosted)) == kInvalidationPosted;
    return ending ? next | kPreviousLive : word;
  });
  if (result & (kPosted | kPreviousFlushed)) return std::nullopt;
  return Generation::get(result);
}

MANA_INLINE void FmrState::finish_mapping() {
  word_.fetch_or(kMapped);
}

MANA_INLINE uint32_t FmrState::registration_posted() {
  return Generation::get(
      update([](uint32_t word) { return (word & ~kMapped) | kPosted | kTableInFlight | kLive; }));
}

MANA_INLINE void FmrState::registration_ended(uint32_t generation, bool succeeded) {
  // The adapter registers only a free FMR, so success proves that the previous key is dead.
  update([=](uint32_t word) {
    if (Generation::get(word) != generation) return word;
    return succeeded ? word & ~(kTableInFlight | kPrevious) : (word & ~kTableInFlight) | kFlushed;
  });
}

MANA_INLINE FmrState::Invalidation FmrState::invalidation_posted(uint32_t tag) {
  bool sure = false;
  const uint32_t result = update([&](uint32_t word) {
    const uint32_t age = uint8_t(Generation::get(word) - tag);
    sure = age == 0 && (word & (kLive | kInvalidationPosted | kFlushed)) == kLive;
    if (MANA_LIKELY(sure || (age == 0 && (word & kLive)))) return word | kInvalidationPosted;
    return age == 1 ? word & ~kPreviousFlushed : word;
  });
  return {sure ? Generation::get(result) : generation_in(result, tag), sure};
}

MANA_INLINE void FmrState::invalidation_ended(uint32_t generation, bool succeeded) {
  update([=](uint32_t word) {
    if (Generation::get(word) == generation) {
      word &= ~kInvalidationPosted;
      if (succeeded) return word & ~(kTableInFlight | kLive | kFlushed | kPrevious);
      return word & kLive ? word | kFlushed : word;
    }
    const bool previous = Generation::put(generation + 1) == (word & Generation::kMask);
    if (!previous || !(word & kPreviousLive)) return word;
    return succeeded ? word & ~kPrevious : word | kPreviousFlushed;
  });
}

// Finds the state of a key, for invalidations. States live here rather than in their FMRs, and
// until the context closes, so that neither a record nor a poller can hold a dangling pointer.
class FmrKeys {
 public:
  FmrKeys() = default;
  FmrKeys(const FmrKeys&) = delete;
  ~FmrKeys();

  // Null when memory runs out. Calls must not overlap.
  FmrState* add(uint32_t key);

  FmrState* find(uint32_t key) const {
    const uint32_t index = gdma::memory_key::Index::get(key);
    FmrState* leaf = leaves_[index >> kLeafBits].load(std::memory_order_acquire);
    return leaf ? &leaf[index & (kLeafStates - 1)] : nullptr;
  }

 private:
  static constexpr uint32_t kLeafBits = 14;
  static constexpr uint32_t kLeafStates = 1u << kLeafBits;

  std::array<std::atomic<FmrState*>, 1u << (24 - kLeafBits)> leaves_{};
};

}  // namespace mana
