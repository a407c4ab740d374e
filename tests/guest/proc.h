// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <fstream>
#include <stdexcept>
#include <string>

namespace mana::test {

// Reads a line such as "VmPin: 12 kB".
inline size_t number_in(const char* file, const std::string& key) {
  std::ifstream lines(file);
  std::string word;
  while (lines >> word && word != key) continue;
  size_t number = 0;
  if (!(lines >> number)) throw std::runtime_error(key + " is not in " + file);
  return number;
}

// Of all processes.
inline size_t pinned_pages() {
  std::ofstream("/proc/sys/vm/stat_refresh") << 1;
  return number_in("/proc/vmstat", "nr_foll_pin_acquired") -
         number_in("/proc/vmstat", "nr_foll_pin_released");
}

}  // namespace mana::test
