// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/datapath/shadow/fmr_state.h"

namespace mana {

void FmrState::adopt(uint32_t tag) {
  update([tag](uint32_t word) {
    return Generation::put(((Generation::get(word) + 0x200) & ~0xffu) | tag) | kPosted;
  });
}

FmrState::Snapshot FmrState::snapshot() const {
  const uint32_t word = word_.load(std::memory_order_acquire);
  const bool outstanding =
      (word & (kTableInFlight | kInvalidationPosted)) || (word & kPrevious) == kPreviousLive;
  return {.generation = Generation::get(word),
          .current_needs_pages = bool(word & (kMapped | kLive)),
          .previous_needs_pages = bool(word & kPreviousLive),
          .table_in_flight = bool(word & kTableInFlight),
          .key_left_behind = (word & (kLive | kPreviousLive)) && !outstanding};
}

uint32_t FmrState::registration_discarded() {
  return Generation::get(update(
      [](uint32_t word) { return (word & ~kMapped) | kPosted | kTableInFlight | kFlushed; }));
}

bool FmrState::flushed_and_dead(uint32_t tag) const {
  const uint32_t word = word_.load(std::memory_order_acquire);
  return uint8_t(Generation::get(word)) == tag && (word & (kLive | kFlushed)) == kFlushed;
}

void FmrState::registration_withdrawn() {
  update([](uint32_t word) {
    return (word & ~(kPosted | kTableInFlight | kLive | kFlushed)) | kMapped;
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
