// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <map>
#include <string>

#include "sim/kernel/kernel.h"

namespace mana::sim::host {

// The kernel model's part of /sys and /dev as real files, which any tool can list and read.
// Nothing is written until a program looks.
class FileTree {
 public:
  FileTree(std::string root, const Kernel& kernel);

  // Writes what has changed. Throws std::system_error.
  void refresh();

 private:
  struct Entry {
    bool is_link;
    std::string content;
    bool operator==(const Entry&) const = default;
  };
  using Entries = std::map<std::string, Entry>;  // by absolute path, as programs know it

  Entries wanted_entries() const;
  void put(const std::string& path, const Entry& entry) const;
  void erase(const std::string& path) const;

  std::string root_;
  const Kernel& kernel_;
  Entries host_pci_devices_;  // as links out of the tree
  Entries written_;
};

}  // namespace mana::sim::host
