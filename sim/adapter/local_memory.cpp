// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/local_memory.h"

#include <atomic>
#include <cstring>

namespace mana::sim {

size_t LocalMemory::read(std::span<const ReadPiece> pieces) {
  for (const ReadPiece& piece : pieces) {
    std::memcpy(piece.data, reinterpret_cast<const void*>(piece.address), piece.size_bytes);
  }
  return pieces.size();
}

size_t LocalMemory::write(std::span<const WritePiece> pieces) {
  for (const WritePiece& piece : pieces) {
    auto* to = reinterpret_cast<std::byte*>(piece.address);
    if (piece.size_bytes == 1) {
      std::atomic_ref(*to).store(*piece.data, std::memory_order_release);
    } else {
      std::memcpy(to, piece.data, piece.size_bytes);
    }
  }
  return pieces.size();
}

}  // namespace mana::sim
