// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace mana::test {
namespace {

constexpr size_t kGuardBytes = kPageBytes;

// Eight bytes of a pattern. Their top bits are clear, unlike kBlank's.
uint64_t pattern_word(uint64_t seed, size_t offset) {
  const uint64_t mixed = ((seed + 1) * 0xbf58'476d'1ce4'e5b9 + offset) * 0x9e37'79b9'7f4a'7c15;
  return (mixed ^ (mixed >> 32)) & 0x7f7f'7f7f'7f7f'7f7f;
}

uint8_t* map_blank(size_t size_bytes) {
  void* mapping = mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (mapping == MAP_FAILED) check(errno, "mmap");
  return static_cast<uint8_t*>(std::memset(mapping, kBlank, size_bytes));
}

}  // namespace

void fill(std::span<uint8_t> bytes, uint64_t seed) {
  const size_t whole = bytes.size() & ~size_t{7};
  for (size_t offset = 0; offset < whole; offset += 8) {
    const uint64_t word = pattern_word(seed, offset);
    std::memcpy(&bytes[offset], &word, 8);
  }
  const uint64_t last = pattern_word(seed, whole);
  if (whole < bytes.size()) std::memcpy(&bytes[whole], &last, bytes.size() - whole);
}

bool holds(std::span<const uint8_t> bytes, uint64_t seed) {
  const size_t whole = bytes.size() & ~size_t{7};
  for (size_t offset = 0; offset < whole; offset += 8) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[offset], 8);
    if (word != pattern_word(seed, offset)) return false;
  }
  const uint64_t last = pattern_word(seed, whole);
  return whole == bytes.size() || std::memcmp(&bytes[whole], &last, bytes.size() - whole) == 0;
}

bool is_blank(std::span<const uint8_t> bytes) {
  if (bytes.empty()) return true;
  return bytes[0] == kBlank && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

Buffer::Buffer(ibv_pd* pd, size_t size_bytes, int access)
    : mapping_(map_blank(size_bytes + 2 * kGuardBytes), Unmapper{size_bytes}),
      bytes_(mapping_.get() + kGuardBytes, size_bytes),
      mr_(checked(ibv_reg_mr(pd, data(), size_bytes, access), "ibv_reg_mr")),
      lkey_(mr_->lkey),
      rkey_(mr_->rkey) {}

void Buffer::Unmapper::operator()(uint8_t* mapping) const {
  if (!test::is_blank({mapping, kGuardBytes}) ||
      !test::is_blank({mapping + kGuardBytes + size_bytes, kGuardBytes})) {
    std::fprintf(stderr, "memory next to a buffer of %zu bytes was overwritten\n", size_bytes);
    std::abort();
  }
  munmap(mapping, size_bytes + 2 * kGuardBytes);
}

ibv_sge Buffer::sge(size_t offset, size_t length) const {
  return {reinterpret_cast<uintptr_t>(data()) + offset, static_cast<uint32_t>(length), lkey_};
}

Remote Buffer::remote(size_t offset) const {
  return {reinterpret_cast<uintptr_t>(data()) + offset, rkey_};
}

void Buffer::clear() const {
  std::ranges::fill(bytes_, kBlank);
}

}  // namespace mana::test
