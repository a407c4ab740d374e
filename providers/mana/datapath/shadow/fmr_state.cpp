// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/shadow/fmr_state.h"

namespace mana {

template <class Change>
uint32_t FmrState::update(Change change) {
  uint32_t word = word_.load(std::memory_order_acquire);
  uint32_t changed;
  do {
    changed = change(word);
  } while (changed != word && !word_.compare_exchange_weak(word, changed));
  return changed;
}

void FmrState::adopt(uint32_t tag) {
  update([tag](uint32_t word) {
    return Generation::put(((Generation::get(word) + 0x200) & ~0xffu) | tag) | kPosted;
  });
}

FmrState::Snapshot FmrState::snapshot() const {
  const uint32_t word = word_.load(std::memory_order_acquire);
  return {.generation = Generation::get(word),
          .current_needs_pages = bool(word & (kMapped | kLive)),
          .previous_needs_pages = bool(word & kPreviousLive),
          .table_in_flight = bool(word & kTableInFlight)};
}

std::optional<uint32_t> FmrState::begin_mapping() {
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

void FmrState::finish_mapping() {
  word_.fetch_or(kMapped);
}

uint32_t FmrState::registration_posted() {
  return Generation::get(
      update([](uint32_t word) { return (word & ~kMapped) | kPosted | kTableInFlight | kLive; }));
}

void FmrState::registration_withdrawn() {
  update([](uint32_t word) { return (word & ~(kPosted | kTableInFlight | kLive)) | kMapped; });
}

void FmrState::registration_ended(uint32_t generation, bool succeeded) {
  // The adapter registers only a free FMR, so success proves that the previous key is dead.
  const uint32_t ended = kTableInFlight | (succeeded ? kPreviousLive : 0u);
  update([=](uint32_t word) { return Generation::get(word) == generation ? word & ~ended : word; });
}

uint32_t FmrState::generation_of_tag(uint32_t tag) const {
  const uint32_t current = Generation::get(word_.load(std::memory_order_acquire));
  const uint32_t age = (current - tag) & gdma::memory_key::Tag::kMask;
  return Generation::get(Generation::put(current - age));
}

void FmrState::invalidation_posted(uint32_t generation) {
  update([=](uint32_t word) {
    const bool live = Generation::get(word) == generation && (word & kLive);
    return live ? word | kInvalidationPosted : word;
  });
}

void FmrState::invalidation_ended(uint32_t generation, bool succeeded) {
  update([=](uint32_t word) {
    if (Generation::get(word) == generation) {
      const uint32_t dead = kTableInFlight | kLive | kPreviousLive;
      return word & ~(kInvalidationPosted | (succeeded ? dead : 0u));
    }
    const bool previous = Generation::put(generation + 1) == (word & Generation::kMask);
    return previous && succeeded ? word & ~kPreviousLive : word;
  });
}

FmrKeys::~FmrKeys() {
  for (auto& leaf : leaves_) OwnedArray<FmrState>{leaf.load(std::memory_order_relaxed)}.reset();
}

FmrState* FmrKeys::add(uint32_t key) {
  auto& leaf = leaves_[gdma::memory_key::Index::get(key) >> kLeafBits];
  if (!leaf.load(std::memory_order_relaxed)) {
    leaf.store(make_zeroed_array<FmrState>(kLeafStates).release(), std::memory_order_release);
  }
  FmrState* state = find(key);
  if (state) state->adopt(gdma::memory_key::Tag::get(key));
  return state;
}

}  // namespace mana
