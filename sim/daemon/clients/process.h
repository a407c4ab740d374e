// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "sim/daemon/clients/files.h"
#include "sim/daemon/fabric/reports.h"
#include "sim/daemon/host/process_memory.h"
#include "sim/kernel/interface/host.h"
#include "sim/protocol/calls.h"

namespace mana::sim::host {

// A program image, as the kernel model sees its caller.
class Process final : public Caller {
 public:
  struct Access {
    uint64_t image_mark;
    Descriptor memory_file;
    Descriptor maps_file;
  };

  Process(ProcessId id, Subject subject, Access access, const Files& files);
  ~Process() override { memory_->end(); }

  Subject subject() const { return subject_; }

  ProcessId id() const override { return id_; }
  int pid() const override { return subject_.pid; }
  std::shared_ptr<Memory> memory() override { return memory_; }
  bool read(uint64_t address, std::span<std::byte> into) override;
  bool write(uint64_t address, std::span<const std::byte> from) override;
  bool is_mapped(uint64_t address, uint64_t size_bytes, bool writable) override;
  std::optional<FileId> file_of(int descriptor) override;
  std::optional<DmaBuf> import_dma_buf(int descriptor) override;

  // Starts an attempt at a call. An attempt that lacks one of the caller's descriptors fails, and
  // the caller repeats it with that descriptor shown.
  void begin_attempt(int32_t shown_number, Descriptor shown);
  int32_t wanted_descriptor() const { return wanted_; }
  void end_call() { shown_.clear(); }

 private:
  // Negative if the descriptor is not open, or has yet to be shown.
  int copy_of(int descriptor);

  ProcessId id_;
  Subject subject_;
  std::shared_ptr<ProcessMemory> memory_;
  Descriptor maps_file_;
  const Files& files_;
  std::map<int, Descriptor> shown_;
  int32_t wanted_ = kNoDescriptor;
};

}  // namespace mana::sim::host
