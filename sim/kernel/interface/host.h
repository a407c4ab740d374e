// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What the kernel model needs from the program that hosts it. The model makes no system call, so
// memory, descriptors and network addresses all arrive through these interfaces.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/adapter/memory.h"

namespace mana::sim {

// An open file description, which any number of descriptors and processes may share. Never reused.
enum class FileId : uint64_t {};

// One address space, from exec to exit. The host numbers them and never reuses a number.
enum class ProcessId : uint64_t {};

enum class FileKind { kUverbs, kAsyncEvents, kCompletionChannel, kRdmaCm };

// A dma-buf, for which a memfd stands in. Its addresses start at 0.
struct DmaBuf {
  std::shared_ptr<Memory> memory;
  uint64_t size_bytes;
};

// The process that makes a call. The model keeps no reference to it after the call.
class Caller {
 public:
  virtual ~Caller() = default;

  virtual ProcessId id() const = 0;
  virtual int pid() const = 0;
  // For the adapter, which keeps it for as long as a ring or an MR lies in it.
  virtual std::shared_ptr<Memory> memory() = 0;

  // As copy_from_user and copy_to_user; false stands for a fault.
  virtual bool read(uint64_t address, std::span<std::byte> into) = 0;
  virtual bool write(uint64_t address, std::span<const std::byte> from) = 0;

  // Whether pinning would succeed: the whole range is mapped, and writable if that is asked.
  virtual bool is_mapped(uint64_t address, uint64_t size_bytes, bool writable) = 0;

  // The file behind a descriptor number that a command names, if it is one of the model's. When
  // either finds nothing, the command fails without any effect and may be repeated.
  virtual std::optional<FileId> file_of(int descriptor) = 0;
  virtual std::optional<DmaBuf> import_dma_buf(int /*descriptor*/) { return std::nullopt; }
};

struct CommandTrace {
  int pid;
  std::string_view name;  // such as "create_qp" or "cm_connect"
  std::string details;    // what was asked and granted, or why it was refused
  int error;              // 0 or an errno
  // The driver-private payloads, byte for byte.
  std::vector<std::byte> driver_request;
  std::vector<std::byte> driver_response;
};

// No method may call back into the Kernel.
class Host {
 public:
  virtual ~Host() = default;

  // Called on each change only: from now on, poll() on the file must report this. Files start
  // unreadable. One whose device is gone stays readable, and reading it gives EIO.
  virtual void set_readable(FileId file, bool readable) = 0;

  // Kernel::sysfs() or Kernel::device_nodes() would now give something else.
  virtual void sysfs_changed() {}
  // Called after every command if KernelOptions::trace is set.
  virtual void trace(const CommandTrace& /*command*/) {}
};

// An IPv6 address, or an IPv4 address mapped into one (::ffff:a.b.c.d). Also a RoCE v2 GID.
using IpAddress = std::array<uint8_t, 16>;

struct HostInterface {
  std::string name;
  uint32_t index = 0;
  bool loopback = false;
  std::vector<IpAddress> addresses;

  bool operator==(const HostInterface&) const = default;
};

}  // namespace mana::sim
