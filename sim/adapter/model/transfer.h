// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "sim/adapter/memory.h"

namespace mana::sim {

// Collects DMA in one direction, to do it in as few calls as possible. Order is kept, and nothing
// is transferred after a failure.
template <class Byte>
class Transfer {
 public:
  struct Failure {
    uint32_t label;
    uint64_t address;
    const Memory* memory;
  };

  // Names what is added from now on. A merged piece keeps the label of its start.
  void set_label(uint32_t label) { label_ = label; }
  // Keeps what follows from being merged with what came before.
  void separate() { joinable_ = false; }

  void add(Memory& memory, uint64_t address, std::span<Byte> data) {
    if (&memory != memory_ || pieces_.size() == Memory::kMaxPieces) flush();
    memory_ = &memory;
    if (joinable_) {
      Piece<Byte>& last = pieces_.back();
      if (last.address + last.size_bytes == address && last.data + last.size_bytes == data.data()) {
        last.size_bytes += data.size();
        return;
      }
    }
    pieces_.push_back({address, data.data(), data.size()});
    labels_.push_back(label_);
    joinable_ = true;
  }

  [[nodiscard]] std::optional<Failure> finish() {
    flush();
    return std::exchange(failure_, std::nullopt);
  }

 private:
  void flush() {
    if (!pieces_.empty() && !failure_) {
      size_t done = 0;
      if constexpr (std::is_const_v<Byte>) {
        done = memory_->write(pieces_);
      } else {
        done = memory_->read(pieces_);
      }
      if (done < pieces_.size()) failure_ = {labels_[done], pieces_[done].address, memory_};
    }
    pieces_.clear();
    labels_.clear();
    joinable_ = false;
  }

  Memory* memory_ = nullptr;
  std::vector<Piece<Byte>> pieces_;
  std::vector<uint32_t> labels_;
  uint32_t label_ = 0;
  bool joinable_ = false;
  std::optional<Failure> failure_;
};

using Gather = Transfer<std::byte>;         // from programs
using Scatter = Transfer<const std::byte>;  // to programs

}  // namespace mana::sim
