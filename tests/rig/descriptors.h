// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The process's descriptors for the kernel model's files. Each is a real eventfd, so that poll()
// and O_NONBLOCK work as usual.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>

#include "sim/kernel/interface/host.h"

namespace mana::test {

class Descriptors {
 public:
  struct Entry {
    sim::FileId file;
    std::optional<dev_t> device_number;  // of a character device
  };

  // Returns -1, with errno set, if the process has no descriptor left.
  int add(const Entry& entry);
  const Entry* find(int descriptor) const;
  // Forgets the descriptor without closing it.
  void remove(int descriptor);
  void set_readable(sim::FileId file, bool readable) const;

 private:
  std::map<int, Entry> entries_;
  std::map<sim::FileId, int> numbers_;
};

}  // namespace mana::test
