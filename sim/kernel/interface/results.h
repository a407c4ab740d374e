// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What the kernel's system calls give back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "sim/kernel/interface/host.h"

namespace mana::sim {

// A file that a command made. The host must give the caller a descriptor for it (close-on-exec,
// blocking) and store that descriptor's number in the caller's memory, or else close the file.
struct NewFile {
  FileId file;
  FileKind kind;
  uint64_t number_address;
  uint32_t number_size_bytes;  // 4 or 8
};

struct CallResult {
  int error = 0;  // 0 or a positive errno
  std::optional<NewFile> new_file;
};

struct OpenResult {
  int error = 0;
  FileId file{};
  FileKind kind{};
};

struct ReadResult {
  int error = 0;
  size_t size_bytes = 0;
};

struct MmapResult {
  int error = 0;
  uint32_t doorbell_page = 0;  // the adapter's number for it
  const char* reason = "";     // for the error
};

}  // namespace mana::sim
