// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The memory of all requests. No byte is used twice in a seed, and the adapter may touch only what
// an unfinished request has lent it, so stray and late DMA are caught as they happen.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "sim/adapter/local_memory.h"
#include "tests/support/random.h"

namespace mana::test::fault {

using Payload = std::span<const uint8_t>;

// One buffer, in pieces.
struct Area {
  std::vector<std::span<uint8_t>> pieces;

  size_t size() const;
  void put(Payload payload) const;
  bool holds(Payload payload, size_t offset = 0) const;
  bool is_blank_from(size_t offset) const;
};

class Arena final : public sim::LocalMemory {
 public:
  enum Use : uint8_t { kRead, kWrite };

  Arena();

  std::span<uint8_t> whole() const { return whole_; }
  // Blank, and apart from all others.
  std::span<uint8_t> take(size_t size, size_t alignment = 1);
  // Bytes that are never blank. Each starts at its own place in a random pool, so that none is the
  // beginning of another.
  Payload draw_payload(Random& random, size_t size);

  void lend(const Area& area, Use use) { count_loan(area, use, 1); }
  void recall(const Area& area, Use use) { count_loan(area, use, -1); }
  // The first DMA without a loan. It is not thrown, since the adapter may run in a signal handler.
  const std::string& trespass() const { return trespass_; }

  size_t read(std::span<const sim::ReadPiece> pieces) override;
  size_t write(std::span<const sim::WritePiece> pieces) override;

 private:
  struct Loan {
    size_t size;
    int holders[2];  // by Use
  };

  void count_loan(const Area& area, Use use, int change);
  void check(uint64_t address, size_t size, Use use);

  std::span<uint8_t> whole_;
  size_t used_ = 0;
  size_t payload_start_ = 0;
  std::map<uint64_t, Loan> loans_;  // by offset
  std::string trespass_;
};

}  // namespace mana::test::fault
