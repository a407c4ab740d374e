// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tests/support/handles.h"

namespace mana::test {

inline constexpr size_t kPageBytes = 4096;
inline constexpr int kFullAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

// The target of a READ or WRITE.
struct Remote {
  uint64_t address = 0;
  uint32_t rkey = 0;
};

// What memory holds until a test or the adapter writes to it.
inline constexpr uint8_t kBlank = 0xa5;

// A pattern depends on its seed and on the distance from the start of `bytes`, and no byte of it
// is kBlank. So a misplaced, stale or missing byte shows, even in a message of one.
void fill(std::span<uint8_t> bytes, uint64_t seed);
bool holds(std::span<const uint8_t> bytes, uint64_t seed);
bool is_blank(std::span<const uint8_t> bytes);

// Registered memory that starts on a page boundary, blank, between unregistered guard bytes.
// Its destructor ends the program if a guard has changed.
class Buffer {
 public:
  Buffer(ibv_pd* pd, size_t size_bytes, int access = kFullAccess);

  size_t size() const { return bytes_.size(); }
  uint8_t* data() const { return bytes_.data(); }
  std::span<uint8_t> bytes() const { return bytes_; }
  std::span<uint8_t> bytes(size_t offset, size_t length = std::dynamic_extent) const {
    return bytes_.subspan(offset, length);
  }

  ibv_mr* mr() const { return mr_.get(); }
  // Neither checks its range, and both keep giving the old keys after deregister().
  ibv_sge sge() const { return sge(0, size()); }
  ibv_sge sge(size_t offset, size_t length) const;
  Remote remote(size_t offset = 0) const;
  void deregister() { mr_.reset(); }

  void fill(uint64_t seed) const { test::fill(bytes_, seed); }
  bool holds(uint64_t seed) const { return test::holds(bytes_, seed); }
  void clear() const;
  bool is_blank() const { return test::is_blank(bytes_); }

 private:
  struct Unmapper {
    size_t size_bytes;
    void operator()(uint8_t* mapping) const;
  };

  std::unique_ptr<uint8_t, Unmapper> mapping_;
  std::span<uint8_t> bytes_;
  Mr mr_;
  uint32_t lkey_;
  uint32_t rkey_;
};

}  // namespace mana::test
