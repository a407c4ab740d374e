// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>
#include <deque>
#include <optional>

namespace mana::sim {

// Hands out `count` ids: first, first + stride, and so on.
class IdPool {
 public:
  IdPool(uint32_t first, uint32_t count, uint32_t stride, bool reuse_at_once)
      : first_(first),
        fresh_(first),
        end_(first + count * stride),
        stride_(stride),
        reuse_at_once_(reuse_at_once) {}

  std::optional<uint32_t> take() {
    if (fresh_ != end_ && (freed_.empty() || !reuse_at_once_)) return (fresh_ += stride_) - stride_;
    if (freed_.empty()) return std::nullopt;
    const uint32_t id = freed_.front();
    freed_.pop_front();
    return id;
  }

  void give_back(uint32_t id) { reuse_at_once_ ? freed_.push_front(id) : freed_.push_back(id); }

  bool ever_taken(uint32_t id) const { return id >= first_ && id < fresh_; }

 private:
  uint32_t first_;
  uint32_t fresh_;
  uint32_t end_;
  uint32_t stride_;
  bool reuse_at_once_;
  std::deque<uint32_t> freed_;
};

}  // namespace mana::sim
