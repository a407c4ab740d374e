// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tools/mana-check/survey/files.h"

#include <dirent.h>

#include <algorithm>
#include <fstream>

#include "tools/mana-check/base/handles.h"

namespace mana::check {

std::vector<std::string> names_in(const std::string& directory) {
  std::vector<std::string> names;
  const Owned<DIR, closedir> listing(opendir(directory.c_str()));
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> lines_of(const std::string& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

std::string first_line(const std::string& path) {
  const std::vector<std::string> lines = lines_of(path);
  return lines.empty() ? "" : lines.front();
}

}  // namespace mana::check
