// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/rig/descriptors.h"

#include <sys/eventfd.h>

namespace mana::test {

int Descriptors::add(const Entry& entry) {
  const int descriptor = eventfd(0, EFD_CLOEXEC);
  if (descriptor < 0) return -1;
  entries_.emplace(descriptor, entry);
  numbers_.emplace(entry.file, descriptor);
  return descriptor;
}

const Descriptors::Entry* Descriptors::find(int descriptor) const {
  const auto found = entries_.find(descriptor);
  return found == entries_.end() ? nullptr : &found->second;
}

void Descriptors::remove(int descriptor) {
  numbers_.erase(entries_.at(descriptor).file);
  entries_.erase(descriptor);
}

void Descriptors::set_readable(sim::FileId file, bool readable) const {
  const auto found = numbers_.find(file);
  if (found == numbers_.end()) return;
  // Writing first keeps the read from blocking.
  eventfd_t count = 1;
  eventfd_write(found->second, count);
  if (!readable) eventfd_read(found->second, &count);
}

}  // namespace mana::test
