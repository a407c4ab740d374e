// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/model/rollback.h"

#include <cstring>

namespace mana::sim {
namespace {

constexpr VendorError kCorrupted = VendorError::kTxGdmaCorruptedWqe;

MaybeFault read_rollback_area(Memory& memory, uint64_t address, gdma::RollbackArea& area) {
  const ReadPiece piece{address, reinterpret_cast<std::byte*>(&area), sizeof(area)};
  if (memory.read({&piece, 1}) != 1) {
    return unmapped_fault(memory, VendorError::kTxPcieWqe, "the rollback area", address);
  }
  if (area.signature != gdma::RollbackArea::kSignature || area.size_bytes != sizeof(area)) {
    return provider_fault(kCorrupted, "the rollback area has signature {:#x} and size {}",
                          area.signature, area.size_bytes);
  }
  if ((area.left_units | area.right_units) >> 27 != 0) {
    return provider_fault(kCorrupted, "the rollback offsets {:#x} and {:#x} exceed 27 bits",
                          area.left_units, area.right_units);
  }
  return {};
}

// Walks from `start` to `oldest`, and compares the rest of what was taken with the adapter's copy.
MaybeFault walk_and_compare(const WorkQueue& queue, uint32_t start, uint32_t oldest) {
  std::vector<Sge> ring((queue.next() - start) / gdma::kSgeBytes);
  if (auto problem = queue.read(start, ring)) return problem;

  const size_t target = (oldest - start) / gdma::kSgeBytes;
  size_t slot = 0;
  while (slot < target) {
    slot += WqeView(std::span(ring).subspan(slot)).size_bytes() / gdma::kSgeBytes;
  }
  if (slot != target) {
    return provider_fault(kCorrupted, "no WQEs lead from the rollback area's left, {:#x}, to {:#x}",
                          start, oldest);
  }
  const std::span fresh = std::span(ring).subspan(slot);
  if (std::memcmp(fresh.data(), queue.copy_from(oldest).data(), fresh.size_bytes()) != 0) {
    return provider_fault(kCorrupted, "a WQE at or after {:#x} changed before it finished", oldest);
  }
  return {};
}

MaybeFault reread_between(const WorkQueue& queue, const gdma::RollbackArea& area, uint32_t oldest,
                          uint32_t newest) {
  const uint32_t left = area.left_units * gdma::kUnitBytes;
  const uint32_t right = area.right_units * gdma::kUnitBytes;
  if (oldest - left >= queue.size_bytes() || queue.next() - left > queue.size_bytes() ||
      right - newest >= queue.size_bytes()) {
    return provider_fault(kCorrupted,
                          "the rollback area spans {:#x} to {:#x}, but the WQEs to resend start at "
                          "{:#x} to {:#x}",
                          left, right, oldest, newest);
  }
  return walk_and_compare(queue, left, oldest);
}

}  // namespace

MaybeFault reread_for_resend(const WorkQueue& queue, Memory& memory, const RingBuffer& buffer,
                             uint32_t oldest, uint32_t newest) {
  if (buffer.size_bytes == queue.size_bytes()) return walk_and_compare(queue, oldest, oldest);

  // The program runs meanwhile, and may retire and overwrite the WQEs that the walk starts with.
  // Then `left` has moved, which an honest provider can do only until it reaches `oldest`.
  constexpr int kMaxWalks = 64;
  MaybeFault problem;
  uint32_t last_left = 0;
  for (int walks = 0; walks < kMaxWalks; ++walks) {
    gdma::RollbackArea area{};
    if (auto bad = read_rollback_area(memory, buffer.address + queue.size_bytes(), area))
      return bad;
    if (problem && area.left_units == last_left) break;
    problem = reread_between(queue, area, oldest, newest);
    if (!problem) break;
    last_left = area.left_units;
  }
  return problem;
}

}  // namespace mana::sim
