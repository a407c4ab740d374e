// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "sim/adapter/memory.h"

namespace mana::test {

using Bytes = std::vector<uint8_t>;

// Hexadecimal digits in memory order. Spaces are ignored.
Bytes hex(std::string_view digits);
Bytes pattern(size_t size, uint32_t seed);

// An address space that exists only on paper, so that tests can use literal addresses.
class SparseMemory final : public sim::Memory {
 public:
  struct Store {
    uint64_t address;
    size_t size_bytes;
  };

  void map(uint64_t address, size_t size) { areas_[address] = Bytes(size); }
  void unmap(uint64_t address) { areas_.erase(address); }
  void exit();

  // These throw outside a mapping.
  void put(uint64_t address, const Bytes& bytes);
  Bytes get(uint64_t address, size_t size);

  size_t read(std::span<const sim::ReadPiece> pieces) override;
  size_t write(std::span<const sim::WritePiece> pieces) override;
  bool has_exited() const override { return exited_; }

  size_t calls = 0;
  std::vector<Store> stores;  // by the adapter, in order

 private:
  uint8_t* find(uint64_t address, size_t size);
  uint8_t* at(uint64_t address, size_t size);

  std::map<uint64_t, Bytes> areas_;
  bool exited_ = false;
};

}  // namespace mana::test
