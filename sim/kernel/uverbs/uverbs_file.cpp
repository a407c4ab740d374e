// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/uverbs/uverbs_file.h"

#include "sim/kernel/uverbs/command.h"

namespace mana::sim::kernel {

void UverbsFile::ioctl(Call& call, uint64_t request, uint64_t argument) {
  // Linux takes the request as 32 bits, and some C libraries pass it with its sign extended.
  if (static_cast<uint32_t>(request) != RDMA_VERBS_IOCTL) {
    refuse(ENOTTY, "request {:#x} is not uverbs'", request);
  }
  driver.admit_command();
  run_method(call, *this, argument);
}

void UverbsFile::write(Call& call, UserRange data) {
  driver.admit_command();
  run_write(call, *this, data);
}

MmapResult UverbsFile::mmap(uint64_t offset, uint64_t size_bytes, bool shared) {
  has_seen_mmap_ = true;
  if (driver.machine.removed) return {.error = EIO, .reason = "the device was removed"};
  if (!context) return {.error = EINVAL, .reason = "the file has no context"};
  if (offset != 0 || size_bytes == 0 || size_bytes > kPageBytes || !shared) {
    return {.error = EINVAL, .reason = "it takes MAP_SHARED, offset 0 and at most one page"};
  }
  return {0, context->doorbell_page()};
}

}  // namespace mana::sim::kernel
