// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/fault/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "tests/fault/journal.h"
#include "tests/support/buffer.h"

namespace mana::test::fault {
namespace {

constexpr size_t kArenaBytes = 1u << 30;
constexpr size_t kPoolBytes = 4u << 20;

// Seeds share it, which saves their page faults.
std::span<uint8_t> arena_mapping() {
  static void* const start = mmap(nullptr, kArenaBytes, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  expect(start != MAP_FAILED, "cannot map {} bytes", kArenaBytes);
  return {static_cast<uint8_t*>(start), kArenaBytes};
}

// Calls `visit` with each piece's part of the range, for as long as it agrees.
template <class Visit>
bool visit_range(const Area& area, size_t offset, size_t size, Visit visit) {
  size_t done = 0;
  for (std::span<uint8_t> piece : area.pieces) {
    const size_t skipped = std::min(offset, piece.size());
    offset -= skipped;
    piece = piece.subspan(skipped, std::min(piece.size() - skipped, size - done));
    if (!piece.empty() && !visit(piece, done)) return false;
    done += piece.size();
  }
  return done == size;
}

}  // namespace

Payload Arena::draw_payload(Random& random, size_t size) {
  static const std::vector<uint8_t> pool = [] {
    std::vector<uint8_t> bytes(kPoolBytes);
    fill(bytes, 1);
    return bytes;
  }();
  payload_start_ += random.between(1, 64);
  expect(payload_start_ + size <= kPoolBytes, "the test's pool of payloads is used up");
  return std::span(pool).subspan(payload_start_, size);
}

size_t Area::size() const {
  size_t total = 0;
  for (const std::span<uint8_t> piece : pieces) total += piece.size();
  return total;
}

void Area::put(Payload payload) const {
  visit_range(*this, 0, payload.size(), [&](std::span<uint8_t> part, size_t done) {
    return std::memcpy(part.data(), &payload[done], part.size()) != nullptr;
  });
}

bool Area::holds(Payload payload, size_t offset) const {
  return visit_range(*this, offset, payload.size(), [&](std::span<uint8_t> part, size_t done) {
    return std::memcmp(part.data(), &payload[done], part.size()) == 0;
  });
}

bool Area::is_blank_from(size_t offset) const {
  return visit_range(*this, offset, size() - offset, [](std::span<uint8_t> part, size_t) {
    return part[0] == kBlank && std::memcmp(part.data(), part.data() + 1, part.size() - 1) == 0;
  });
}

Arena::Arena() : whole_(arena_mapping()) {}

std::span<uint8_t> Arena::take(size_t size, size_t alignment) {
  const size_t start = (used_ / alignment + 1) * alignment;
  used_ = start + size;
  expect(used_ <= whole_.size(), "the test's arena is full");
  std::memset(&whole_[start], kBlank, size);
  return whole_.subspan(start, size);
}

void Arena::count_loan(const Area& area, Use use, int change) {
  for (const std::span<uint8_t> piece : area.pieces) {
    const auto loan =
        loans_.try_emplace(piece.data() - whole_.data(), Loan{piece.size(), {}}).first;
    int(&holders)[2] = loan->second.holders;
    holders[use] += change;
    if (holders[kRead] + holders[kWrite] == 0) loans_.erase(loan);
  }
}

// Rings and the provider's own buffers lie elsewhere.
void Arena::check(uint64_t address, size_t size, Use use) {
  const uint64_t offset = address - reinterpret_cast<uint64_t>(whole_.data());
  if (offset >= whole_.size() || !trespass_.empty()) return;
  if (auto after = loans_.upper_bound(offset); after != loans_.begin()) {
    const auto& [start, loan] = *--after;
    if (offset + size <= start + loan.size && loan.holders[use] > 0) return;
  }
  trespass_ = fmt::format("the adapter {} {} bytes at offset {:#x}, which no open request lends it",
                          use == kRead ? "read" : "wrote", size, offset);
}

size_t Arena::read(std::span<const sim::ReadPiece> pieces) {
  for (const sim::ReadPiece& piece : pieces) check(piece.address, piece.size_bytes, kRead);
  return LocalMemory::read(pieces);
}

size_t Arena::write(std::span<const sim::WritePiece> pieces) {
  for (const sim::WritePiece& piece : pieces) check(piece.address, piece.size_bytes, kWrite);
  return LocalMemory::write(pieces);
}

}  // namespace mana::test::fault
