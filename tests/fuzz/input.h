// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What a fuzz target is given, and how it complains.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <span>
#include <stdexcept>
#include <type_traits>

namespace mana::test {

// Reads an input as a series of choices, so that any bytes at all make a plausible program. Past
// its end it gives zeros.
class Input {
 public:
  explicit Input(std::span<const uint8_t> bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }

  // Up to that many.
  std::span<const uint8_t> bytes(size_t count) {
    const std::span taken = rest_.first(std::min(count, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  template <class T>
  T take() {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_same_v<T, bool>);
    T value{};
    const std::span taken = bytes(sizeof value);
    if (!taken.empty()) std::memcpy(&value, taken.data(), taken.size());
    return value;
  }

  uint32_t below(uint32_t bound) {
    return (bound <= 0x100 ? take<uint8_t>() : take<uint16_t>()) % bound;
  }
  bool one_in(uint32_t n) { return below(n) == n - 1; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  // Mostly `usual`, sometimes a neighbour, now and then anything.
  template <class T>
  T around(T usual, uint32_t rarity = 8) {
    if (!one_in(rarity)) return usual;
    return one_in(2) ? take<T>() : T(usual + T(take<int8_t>()));
  }

 private:
  std::span<const uint8_t> rest_;
};

// An exception that leaves fuzz() ends the program, which is how libFuzzer learns of a finding.
inline void require(bool holds, const char* otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

// Each target defines this.
void fuzz(Input& input);

}  // namespace mana::test
