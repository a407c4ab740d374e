// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <memory>
#include <vector>

#include "sim/adapter/memory.h"

namespace mana::sim {

constexpr uint64_t pages_spanned(uint64_t start, uint64_t length, uint32_t page_shift) {
  return length == 0 ? 0 : ((start + (length - 1)) >> page_shift) - (start >> page_shift) + 1;
}

// Scattered pages of a bus, which is how a driver describes a ring or an MR, as one range of
// addresses. Address 0 is the start of the first page.
class PageList : public Memory {
 public:
  PageList(std::shared_ptr<Memory> bus, uint32_t page_shift)
      : bus_(std::move(bus)), page_shift_(page_shift) {}

  void add_page(uint64_t dma_address) { pages_.push_back(dma_address); }
  size_t pages() const { return pages_.size(); }
  uint64_t page_bytes() const { return uint64_t{1} << page_shift_; }

  size_t read(std::span<const ReadPiece> pieces) override;
  size_t write(std::span<const WritePiece> pieces) override;

 private:
  template <class Byte>
  size_t transfer(std::span<const Piece<Byte>> pieces,
                  size_t (Memory::*on_bus)(std::span<const Piece<Byte>>));

  std::shared_ptr<Memory> bus_;
  uint32_t page_shift_;
  std::vector<uint64_t> pages_;
};

}  // namespace mana::sim
