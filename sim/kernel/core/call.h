// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// One system call in progress: who makes it, and what the trace will say about it.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <type_traits>

#include "sim/kernel/core/refusal.h"
#include "sim/kernel/interface/results.h"
#include "sim/kernel/interface/views.h"

namespace mana::sim::kernel {

template <class T>
std::span<const std::byte> bytes_of(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<const std::byte*>(&value), sizeof(value)};
}

template <class T>
std::span<std::byte> writable_bytes_of(T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<std::byte*>(&value), sizeof(value)};
}

// A range of the caller's memory.
struct UserRange {
  uint64_t address = 0;
  size_t size_bytes = 0;
};

class Call {
 public:
  Call(Caller& from, bool tracing) : caller(from), tracing_(tracing) {}

  // These refuse with EFAULT.
  void read(uint64_t address, std::span<std::byte> into) const;
  void write(uint64_t address, std::span<const std::byte> from) const;
  std::vector<std::byte> read(UserRange range) const;
  template <class T>
  T read(uint64_t address) const {
    T value{};
    read(address, writable_bytes_of(value));
    return value;
  }
  // Writes as much as fits, and zeroes what is left of the range.
  void fill(UserRange range, std::span<const std::byte> from) const;

  template <class... Args>
  void note(fmt::format_string<Args...> format, Args&&... arguments) {
    if (tracing_) add_note(fmt::format(format, std::forward<Args>(arguments)...));
  }

  Caller& caller;
  CommandTrace trace{.name = "unknown"};
  std::optional<NewFile> new_file;

 private:
  void add_note(std::string_view text);

  bool tracing_;
};

// A structure from the front of `bytes`; members that they do not reach are zero.
template <class T>
T parse_prefix(std::span<const std::byte> bytes) {
  T value{};
  std::copy_n(bytes.begin(), std::min(bytes.size(), sizeof(T)), writable_bytes_of(value).begin());
  return value;
}

bool is_zero_from(std::span<const std::byte> bytes, size_t offset);

}  // namespace mana::sim::kernel
