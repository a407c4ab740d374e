// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include "sim/adapter/memory.h"

namespace mana::sim {

// The calling process's own memory, for tests. Every address must be mapped.
class LocalMemory : public Memory {
 public:
  size_t read(std::span<const ReadPiece> pieces) override;
  size_t write(std::span<const WritePiece> pieces) override;
};

}  // namespace mana::sim
