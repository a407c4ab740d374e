// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <vector>

#include "sim/adapter/memory.h"
#include "sim/protocol/descriptor.h"

namespace mana::sim::host {

// Memory whose addresses are offsets in a file: a memfd, or a process's /proc/PID/mem.
class FileMemory final : public Memory {
 public:
  explicit FileMemory(Descriptor file) : file_(std::move(file)) {}

  size_t read(std::span<const ReadPiece> pieces) override;
  size_t write(std::span<const WritePiece> pieces) override;

 private:
  Descriptor file_;
};

// The address space of one program image, from exec to exit.
//
// process_vm_readv() and process_vm_writev() are several times faster than /proc/PID/mem, but they
// go by pid. So each call starts at the image mark, a page that only this image has, and fails
// before it touches anything else if the pid has come to mean another.
class ProcessMemory final : public Memory {
 public:
  ProcessMemory(pid_t pid, uint64_t image_mark, Descriptor memory_file);

  size_t read(std::span<const ReadPiece> pieces) override;
  size_t write(std::span<const WritePiece> pieces) override;
  bool has_exited() const override { return has_exited_; }

  void end() { has_exited_ = true; }

 private:
  template <class Byte>
  size_t transfer(std::span<const Piece<Byte>> pieces);
  template <class Byte>
  size_t transfer_by_pid(std::span<const Piece<Byte>> pieces);

  pid_t pid_;
  uint64_t image_mark_;
  FileMemory by_file_;
  bool is_pid_usable_ = true;
  bool has_exited_ = false;
  std::vector<iovec> local_;
  std::vector<iovec> remote_;
};

}  // namespace mana::sim::host
