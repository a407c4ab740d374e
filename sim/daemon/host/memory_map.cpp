// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/daemon/host/memory_map.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <string>

namespace mana::sim::host {
namespace {

// Linux's struct procmap_query, which Debian 12's headers lack.
struct MappingQuery {
  static constexpr uint64_t kReadable = 1;
  static constexpr uint64_t kWritable = 2;

  uint64_t size_bytes = sizeof(MappingQuery);
  uint64_t required_flags;
  uint64_t address;
  uint64_t found_start;
  uint64_t found_end;
  std::array<uint64_t, 8> unused;
};
static_assert(sizeof(MappingQuery) == 104);
constexpr unsigned long kQueryMapping = _IOWR('f', 17, MappingQuery);

std::string read_listing(int descriptor) {
  std::string listing;
  std::array<char, 4096> chunk;
  ssize_t count = 0;
  while ((count = pread(descriptor, chunk.data(), chunk.size(),
                        static_cast<off_t>(listing.size()))) > 0) {
    listing.append(chunk.data(), count);
  }
  return listing;
}

// Also skips the character after the number.
uint64_t take_hex(std::string_view& text) {
  uint64_t value = 0;
  const char* end = std::from_chars(text.begin(), text.end(), value, 16).ptr;
  text.remove_prefix(std::min<size_t>(end - text.begin() + 1, text.size()));
  return value;
}

}  // namespace

bool is_mapped(int maps_descriptor, MappingNeed need) {
  const uint64_t end = need.address + need.size_bytes;
  if (end < need.address) return false;
  for (uint64_t next = need.address; next < end;) {
    MappingQuery query{
        .required_flags = need.writable ? MappingQuery::kWritable : MappingQuery::kReadable,
        .address = next};
    if (ioctl(maps_descriptor, kQueryMapping, &query) != 0) {
      return errno != ENOENT && is_mapped_in_listing(read_listing(maps_descriptor), need);
    }
    next = query.found_end;
  }
  return true;
}

bool is_mapped_in_listing(std::string_view listing, MappingNeed need) {
  const uint64_t end = need.address + need.size_bytes;
  if (end < need.address) return false;
  uint64_t next = need.address;
  while (next < end && !listing.empty()) {
    std::string_view line = listing.substr(0, listing.find('\n'));  // "1000-3000 rw-p ..."
    listing.remove_prefix(std::min(line.size() + 1, listing.size()));
    const uint64_t start = take_hex(line);
    const uint64_t stop = take_hex(line);
    if (stop <= next) continue;
    const bool allowed = line.size() >= 2 && (need.writable ? line[1] == 'w' : line[0] == 'r');
    if (start > next || !allowed) return false;
    next = stop;
  }
  return next >= end;
}

}  // namespace mana::sim::host
