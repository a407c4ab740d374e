// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>

#include "tests/support/handles.h"

namespace mana::test {

// What mana-sim takes for a dma-buf.
class MemoryFile {
 public:
  explicit MemoryFile(off_t size_bytes) : fd_(memfd_create("dma-buf", MFD_CLOEXEC)) {
    if (fd_ < 0 || ftruncate(fd_, size_bytes)) check(errno, "making a memory file");
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(fd_); }

  int fd() const { return fd_; }

 private:
  int fd_;
};

}  // namespace mana::test
