// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// /dev/infiniband/uverbsN. It has a context from the command that asks for one until it is closed
// or the device is removed.
#pragma once

#include "sim/kernel/uverbs/context.h"

namespace mana::sim::kernel {

class UverbsFile final : public File {
 public:
  UverbsFile(FileId id, Driver& owner, const Device& of) : File(id), driver(owner), device(of) {}

  void ioctl(Call& call, uint64_t request, uint64_t argument) override;
  void write(Call& call, UserRange data) override;
  MmapResult mmap(uint64_t offset, uint64_t size_bytes, bool shared) override;
  void release() override { context.reset(); }
  bool awaits_mmap() const { return context && !has_seen_mmap_; }

  Driver& driver;
  const Device& device;
  std::unique_ptr<Context> context;

 private:
  bool has_seen_mmap_ = false;
};

}  // namespace mana::sim::kernel
