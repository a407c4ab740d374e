// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Reading the system's own files. What is missing or unreadable counts as empty.
#pragma once

#include <string>
#include <vector>

namespace mana::check {

// Sorted, and without hidden ones.
std::vector<std::string> names_in(const std::string& directory);
std::vector<std::string> lines_of(const std::string& path);
std::string first_line(const std::string& path);

}  // namespace mana::check
