// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// A work queue's ring, and the parts that all WQEs have in common.
#pragma once

#include <infiniband/verbs.h>

#include <bit>
#include <cstddef>
#include <span>

#include "gdma/wqe.h"
#include "providers/mana/datapath/base/cpu.h"

namespace mana {

using SgeList = std::span<const ibv_sge>;

// The data path copies fixed sizes with the builtins. Under _FORTIFY_SOURCE the library's functions
// take the address of their operands, which costs a post a seventh more instructions.
template <class T>
MANA_INLINE void store(std::byte* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

MANA_INLINE void set_bits(std::byte* to, uint32_t bits) {
  uint32_t word;
  __builtin_memcpy(&word, to, sizeof word);
  store(to, word | bits);
}

MANA_INLINE void store_slot(std::byte* to, uint64_t first, uint64_t second) {
  store(to, first);
  store(to + 8, second);
}

MANA_INLINE void clear_slot(std::byte* to) {
  __builtin_memset(to, 0, gdma::kSgeBytes);
}

// There must be at least one.
MANA_INLINE void clear_slots(std::byte* first, const std::byte* end) {
  do {
    clear_slot(first);
    cpu::keep_loop();
  } while ((first += gdma::kSgeBytes) != end);
}

MANA_INLINE void store_sge(std::byte* to, const gdma::Sge& sge) {
  store_slot(to, sge.address, gdma::word_pair(sge.key, sge.length));
}

// Stores limit the speed of a list, so there an SGE moves as one vector. A lone request's SGE may
// still be on its way to the cache, where a vector load would stall.
enum class SgeCopy : bool { kByHalves, kAsVector };

// Length and key change places on their way to the adapter.
MANA_INLINE void store_sge(std::byte* to, const ibv_sge& sge, SgeCopy copy = SgeCopy::kByHalves) {
  static_assert(offsetof(ibv_sge, length) == 8 && offsetof(ibv_sge, lkey) == 12);
  using Words = uint32_t __attribute__((vector_size(gdma::kSgeBytes)));
  if (copy == SgeCopy::kAsVector) {
    const auto words = std::bit_cast<Words>(sge);
    return store(to, Words{words[0], words[1], words[3], words[2]});
  }
  uint64_t length_and_key;
  __builtin_memcpy(&length_and_key, reinterpret_cast<const std::byte*>(&sge) + 8, 8);
  store_slot(to, sge.addr, std::rotl(length_and_key, 32));
}

// For a list of at most one.
MANA_INLINE void store_only_sge(std::byte* to, SgeList sges, SgeCopy copy) {
  sges.empty() ? store_sge(to, gdma::kDummySge) : store_sge(to, sges[0], copy);
}

// Positions are free-running byte counts. A WQE may continue at the ring's start after any of its
// 32-byte units, so a pointer from at() is good up to the end of that unit only.
class WorkRing {
 public:
  WorkRing() = default;
  WorkRing(std::span<std::byte> memory, uint32_t id)
      : base_(memory.data()), mask_(uint32_t(memory.size()) - 1), id_(id) {}

  uint32_t id() const { return id_; }
  uint32_t size_bytes() const { return mask_ + 1; }
  MANA_INLINE std::byte* at(uint32_t position) const { return base_ + (position & mask_); }

  uint32_t bytes_to_end(uint32_t position) const { return (~position & mask_) + 1; }

  // Fills the `bytes` of slots at `position` with the list, and those that are left with zeros.
  MANA_INLINE void store_sges(uint32_t position, SgeList sges, uint32_t bytes) const {
    const WorkRing ring = *this;  // no store can change a copy, so it stays in registers
    const uint32_t end = position + bytes;
    for (const ibv_sge& sge : sges) {
      store_sge(ring.at(position), sge, SgeCopy::kAsVector);
      position += gdma::kSgeBytes;
    }
    for (; position != end; position += gdma::kSgeBytes) clear_slot(ring.at(position));
  }

  // Writes the WQE of a receive or of a READ's destination, and returns its size.
  MANA_INLINE uint32_t store_scatter_wqe(uint32_t position, uint32_t header_flags, uint64_t oob,
                                         SgeList sges, SgeCopy copy) const {
    using namespace gdma;
    const auto count = uint32_t(sges.size());
    const uint32_t bytes = wqe_bytes(kSmallOobEnd, count);
    const uint32_t header = wqe_header::Sges::put(std::max(count, 1u)) |
                            wqe_header::Oob::put(OobSize::kSmall) | header_flags;
    std::byte* wqe = at(position);
    store_slot(wqe, word_pair(0, header), oob);
    if (count <= 1) {
      store_only_sge(wqe + kSmallOobEnd, sges, copy);
    } else {
      store_sges(position + kSmallOobEnd, sges, bytes - kSmallOobEnd);
    }
    return bytes;
  }

 private:
  std::byte* base_ = nullptr;
  uint32_t mask_ = 0;
  uint32_t id_ = 0;
};

}  // namespace mana
