// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/adapter/sparse_memory.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>

#include "sim/adapter/random.h"

namespace mana::test {
namespace {

template <class Piece>
void check_call(std::span<const Piece> pieces) {
  if (pieces.empty() || pieces.size() > sim::Memory::kMaxPieces ||
      std::ranges::any_of(pieces, [](const Piece& piece) { return piece.size_bytes == 0; })) {
    throw std::logic_error("the adapter broke the rules of Memory");
  }
}

}  // namespace

Bytes hex(std::string_view digits) {
  std::string packed(digits);
  std::erase(packed, ' ');
  Bytes bytes;
  for (size_t i = 0; i < packed.size(); i += 2) {
    bytes.push_back(std::stoi(packed.substr(i, 2), nullptr, 16));
  }
  return bytes;
}

Bytes pattern(size_t size, uint32_t seed) {
  sim::Random random(seed);
  Bytes bytes(size);
  for (uint8_t& byte : bytes) byte = random.between(1, 255);
  return bytes;
}

void SparseMemory::exit() {
  areas_.clear();
  exited_ = true;
}

uint8_t* SparseMemory::find(uint64_t address, size_t size) {
  auto area = areas_.upper_bound(address);
  if (area == areas_.begin()) return nullptr;
  auto& [start, bytes] = *--area;
  const uint64_t offset = address - start;
  return offset <= bytes.size() && size <= bytes.size() - offset ? bytes.data() + offset : nullptr;
}

uint8_t* SparseMemory::at(uint64_t address, size_t size) {
  uint8_t* found = find(address, size);
  if (!found) throw std::out_of_range("the test uses memory that it has not mapped");
  return found;
}

void SparseMemory::put(uint64_t address, const Bytes& bytes) {
  std::ranges::copy(bytes, at(address, bytes.size()));
}

Bytes SparseMemory::get(uint64_t address, size_t size) {
  const uint8_t* start = at(address, size);
  return {start, start + size};
}

size_t SparseMemory::read(std::span<const sim::ReadPiece> pieces) {
  check_call(pieces);
  ++calls;
  size_t done = 0;
  for (const auto& [address, data, size] : pieces) {
    const uint8_t* from = find(address, size);
    if (!from) break;
    std::memcpy(data, from, size);
    ++done;
  }
  return done;
}

size_t SparseMemory::write(std::span<const sim::WritePiece> pieces) {
  check_call(pieces);
  ++calls;
  size_t done = 0;
  for (const auto& [address, data, size] : pieces) {
    uint8_t* to = find(address, size);
    if (!to) break;
    std::memcpy(to, data, size);
    stores.push_back({address, size});
    ++done;
  }
  return done;
}

}  // namespace mana::test
