// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Registered memory that belongs to a request until it retires: one slot per send record. No
// public WQE format carries data inline, so inline data is copied here, as are UD addresses.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstring>
#include <span>

#include "gdma/address_vector.h"
#include "providers/mana/datapath/base/cpu.h"

namespace mana {

class Slots {
 public:
  static constexpr uint32_t stride_bytes(uint32_t inline_bytes, bool datagram) {
    const uint32_t bytes = inline_bytes + (datagram ? sizeof(gdma::AddressVector) : 0);
    return (bytes + cpu::kCacheLineBytes - 1) & ~(cpu::kCacheLineBytes - 1);
  }

  Slots() = default;
  Slots(std::byte* memory, uint32_t lkey, uint32_t inline_bytes, bool datagram)
      : memory_(memory),
        lkey_(lkey),
        stride_bytes_(stride_bytes(inline_bytes, datagram)),
        inline_bytes_(inline_bytes) {}

  // A Buffer is an ibv_sge or an ibv_data_buf.
  template <class Buffer>
  MANA_INLINE bool fits(std::span<const Buffer> buffers, uint32_t& length) const {
    length = 0;
    for (const Buffer& buffer : buffers) {
      if (buffer.length > inline_bytes_ - length) return false;
      length += buffer.length;
    }
    return true;
  }

  template <class Buffer>
  MANA_INLINE ibv_sge copy_data(uint32_t slot, std::span<const Buffer> buffers) const {
    std::byte* const start = memory_ + size_t{slot} * stride_bytes_;
    std::byte* to = start;
    for (const Buffer& buffer : buffers) {
      if (buffer.length != 0)
        std::memcpy(to, reinterpret_cast<const void*>(buffer.addr), buffer.length);
      to += buffer.length;
    }
    return {reinterpret_cast<uintptr_t>(start), uint32_t(to - start), lkey_};
  }

  ibv_sge copy_address(uint32_t slot, const gdma::AddressVector& address) const {
    std::byte* to = memory_ + size_t{slot + 1} * stride_bytes_ - sizeof address;
    __builtin_memcpy(to, &address, sizeof address);
    return {reinterpret_cast<uintptr_t>(to), sizeof address, lkey_};
  }

 private:
  std::byte* memory_ = nullptr;
  uint32_t lkey_ = 0;
  uint32_t stride_bytes_ = 0;
  uint32_t inline_bytes_ = 0;
};

}  // namespace mana
