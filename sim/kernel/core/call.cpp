// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/core/call.h"

#include <cerrno>

namespace mana::sim::kernel {

void throw_error(int error, std::string reason) {
  throw CommandError{error, std::move(reason)};
}

void Call::read(uint64_t address, std::span<std::byte> into) const {
  if (into.empty()) return;
  if (address + into.size() < address || !caller.read(address, into)) {
    refuse(EFAULT, "cannot read {} bytes at {:#x}", into.size(), address);
  }
}

void Call::write(uint64_t address, std::span<const std::byte> from) const {
  if (from.empty()) return;
  if (address + from.size() < address || !caller.write(address, from)) {
    refuse(EFAULT, "cannot write {} bytes at {:#x}", from.size(), address);
  }
}

std::vector<std::byte> Call::read(UserRange range) const {
  std::vector<std::byte> bytes(range.size_bytes);
  read(range.address, bytes);
  return bytes;
}

void Call::fill(UserRange range, std::span<const std::byte> from) const {
  std::vector<std::byte> padded(from.begin(), from.end());
  padded.resize(range.size_bytes);
  write(range.address, padded);
}

void Call::add_note(std::string_view text) {
  if (!trace.details.empty()) trace.details += ' ';
  trace.details += text;
}

bool is_zero_from(std::span<const std::byte> bytes, size_t offset) {
  const auto tail = bytes.subspan(std::min(offset, bytes.size()));
  return std::all_of(tail.begin(), tail.end(), [](std::byte b) { return b == std::byte{0}; });
}

}  // namespace mana::sim::kernel
