// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// 24-bit sequence numbers.
#pragma once

#include <cstdint>

namespace mana::gdma {

// Order on a circle is not transitive, so there is no operator<: measure from a known base, or use
// reached() for numbers known to be less than half a circle apart. The value is kept in the top 24
// bits, where it wraps by itself and where a send WQE wants it.
template <class Tag>
class Serial24 {
 public:
  static constexpr uint32_t kFullCircle = 1u << 24;
  static constexpr uint32_t kHalfCircle = kFullCircle / 2;

  constexpr Serial24() = default;
  constexpr explicit Serial24(uint32_t value) : top_(value << 8) {}
  static constexpr Serial24 from_top_bits(uint32_t word) { return wrap(word & ~0xffu); }

  constexpr uint32_t raw() const { return top_ >> 8; }
  constexpr uint32_t top_bits() const { return top_; }

  constexpr Serial24 operator+(uint32_t count) const { return wrap(top_ + (count << 8)); }
  constexpr Serial24 operator-(uint32_t count) const { return wrap(top_ - (count << 8)); }
  constexpr Serial24& operator+=(uint32_t count) { return *this = *this + count; }
  constexpr bool operator==(const Serial24&) const = default;

  constexpr uint32_t since(Serial24 base) const { return (top_ - base.top_) >> 8; }
  constexpr bool within(Serial24 first, Serial24 end) const {
    return top_ - first.top_ < end.top_ - first.top_;
  }
  constexpr bool reached(Serial24 other) const { return int32_t(top_ - other.top_) >= 0; }
  constexpr bool reached_top_bits(uint32_t word) const {
    return int32_t((top_ | 0xff) - word) >= 0;
  }

 private:
  static constexpr Serial24 wrap(uint32_t top) {
    Serial24 serial;
    serial.top_ = top;
    return serial;
  }

  uint32_t top_ = 0;
};

using Psn = Serial24<struct PsnTag>;  // counts packets
using Ssn = Serial24<struct SsnTag>;  // counts send queue requests, from 1; also called MSN
using Fsn = Serial24<struct FsnTag>;  // counts memory-management requests, from 1

static_assert((Psn(0xff'ffff) + 3).since(Psn(0xff'fffe)) == 4);
static_assert(Psn(0).reached(Psn(0xff'ffff)) && !Psn(0xff'ffff).reached(Psn(0)));

}  // namespace mana::gdma
