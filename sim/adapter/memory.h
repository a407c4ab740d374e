// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace mana::sim {

// One contiguous piece of a transfer between a program's memory and the adapter's.
template <class Byte>
struct Piece {
  uint64_t address;  // in the program
  Byte* data;        // in the adapter
  size_t size_bytes;

  void skip(size_t count) { *this = {address + count, data + count, size_bytes - count}; }
};
using ReadPiece = Piece<std::byte>;
using WritePiece = Piece<const std::byte>;

// The address space of one program. Calls may be expensive, so the adapter batches.
class Memory {
 public:
  static constexpr size_t kMaxPieces = 1024;  // in one call: IOV_MAX. No piece is empty.

  virtual ~Memory() = default;

  // Both stop at the first piece that fails, and return how many were transferred whole.
  virtual size_t read(std::span<const ReadPiece> pieces) = 0;
  // A piece must not become visible before those ahead of it. Programs poll on the last byte of a
  // message or a CQE, which therefore is a piece of its own: never merge pieces.
  virtual size_t write(std::span<const WritePiece> pieces) = 0;

  // Asked after a failure. A dead program's QPs fall silent; a live one's fail with an explanation.
  virtual bool has_exited() const { return false; }
};

}  // namespace mana::sim
