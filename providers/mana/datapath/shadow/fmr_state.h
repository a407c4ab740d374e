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
  };

  // For a new FMR whose keys have this tag. Records of the index's earlier owner match nothing.
  void adopt(uint32_t tag);
  Snapshot snapshot() const;

  // Gives the generation to map, or nothing while the page table or the key is in use.
  std::optional<uint32_t> begin_mapping();
  void finish_mapping();

  bool can_register() const { return word_.load(std::memory_order_acquire) & kMapped; }
  uint32_t registration_posted();
  void registration_withdrawn();
  void registration_ended(uint32_t generation, bool succeeded);

  // The generation that a key with this tag belongs to, or one that matches nothing.
  uint32_t generation_of_tag(uint32_t tag) const {
    return generation_in(word_.load(std::memory_order_acquire), tag);
  }
  // Returns generation_of_tag().
  uint32_t invalidation_posted(uint32_t tag);
  void invalidation_ended(uint32_t generation, bool succeeded);

 private:
  enum : uint32_t {
    kMapped = 1 << 0,  // the table is ready to post
    kPosted = 1 << 1,  // the adapter may have seen this generation's tag
    kTableInFlight = 1 << 2,
    kLive = 1 << 3,  // the key may be valid
    kInvalidationPosted = 1 << 4,
    kPreviousLive = 1 << 5,
  };
  using Generation = gdma::Field<8, 24>;

  static uint32_t generation_in(uint32_t word, uint32_t tag) {
    const uint32_t age = uint8_t(Generation::get(word) - tag);
    return Generation::get(word - Generation::put(age));
  }

  template <class Change>
  uint32_t update(Change change);

  std::atomic<uint32_t> word_;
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
    if (!(word & kLive)) return next;
    const bool ending =
        (word & (kTableInFlight | kPreviousLive | kInvalidationPosted)) == kInvalidationPosted;
    return ending ? next | kPreviousLive : word;
  });
  if (result & kPosted) return std::nullopt;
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
  const uint32_t ended = kTableInFlight | (succeeded ? kPreviousLive : 0u);
  update([=](uint32_t word) { return Generation::get(word) == generation ? word & ~ended : word; });
}

MANA_INLINE uint32_t FmrState::invalidation_posted(uint32_t tag) {
  const uint32_t result = update([=](uint32_t word) {
    const bool live = uint8_t(Generation::get(word)) == tag && (word & kLive);
    return live ? word | kInvalidationPosted : word;
  });
  return generation_in(result, tag);
}

MANA_INLINE void FmrState::invalidation_ended(uint32_t generation, bool succeeded) {
  update([=](uint32_t word) {
    if (Generation::get(word) == generation) {
      const uint32_t dead = kTableInFlight | kLive | kPreviousLive;
      return word & ~(kInvalidationPosted | (succeeded ? dead : 0u));
    }
    const bool previous = Generation::put(generation + 1) == (word & Generation::kMask);
    return previous && succeeded ? word & ~kPreviousLive : word;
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
