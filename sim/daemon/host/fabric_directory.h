// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/protocol/descriptor.h"

namespace mana::sim::host {

// Where a fabric's sockets and files live. Only its user can enter it. Its daemon holds a lock on
// it, so a directory that can be locked is a leftover. Sockets with a path, unlike abstract ones,
// can be reached from any network namespace.
class FabricDirectory {
 public:
  explicit FabricDirectory(std::string path) : path_(std::move(path)) {}
  static FabricDirectory of_fabric(std::string_view name);
  // The user's fabrics that have a daemon, by name and in order.
  static std::vector<std::string> running_fabrics();

  const std::string& path() const { return path_; }

  // Gives nothing if no daemon listens.
  Descriptor connect() const;

  // Makes the directory, empty, and returns its lock; or nothing if another process has it.
  Descriptor claim() const;
  // These two need the lock.
  Descriptor listen(const char* socket_name, int type) const;
  void remove() const;

  // Removes what a killed daemon left.
  void remove_if_abandoned() const;

 private:
  Descriptor open_if_present() const;
  Descriptor lock_if_free() const;

  std::string path_;
};

}  // namespace mana::sim::host
