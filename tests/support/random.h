// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstdint>

namespace mana::test {

// MANA_TEST_SEED, or 1. It is printed, so that a failure can be replayed.
uint64_t announced_seed();

// SplitMix64: unlike <random>'s distributions, the same with every standard library.
class Random {
 public:
  explicit Random(uint64_t seed = announced_seed()) : state_(seed) {}

  uint64_t next();
  uint32_t below(uint64_t limit) { return static_cast<uint32_t>(next() % limit); }
  uint32_t between(uint32_t least, uint32_t most) { return least + below(most - least + 1ULL); }
  bool one_in(uint32_t n) { return below(n) == 0; }

 private:
  uint64_t state_;
};

}  // namespace mana::test
