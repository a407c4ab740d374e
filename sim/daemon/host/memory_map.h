// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Whether a range of a process's memory is mapped, as its /proc/PID/maps tells.
#pragma once

#include <cstdint>
#include <string_view>

namespace mana::sim::host {

struct MappingNeed {
  uint64_t address;
  uint64_t size_bytes;
  bool writable;
};

// Asks by ioctl, at a cost that does not grow with the number of mappings. Before Linux 6.11 it
// has to read the whole listing.
bool is_mapped(int maps_descriptor, MappingNeed need);

bool is_mapped_in_listing(std::string_view listing, MappingNeed need);

}  // namespace mana::sim::host
