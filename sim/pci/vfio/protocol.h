// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The messages of vfio-user, by which a virtual machine reaches a PCI device in another process.
// QEMU's manual specifies them.
#pragma once

#include <cstdint>

namespace mana::sim::pci::vfio {

enum class Verb : uint16_t {
  kVersion = 1,
  kMap = 2,
  kUnmap = 3,
  kDeviceInfo = 4,
  kRegionInfo = 5,
  kInterruptInfo = 7,
  kSetInterrupts = 8,
  kRead = 9,
  kWrite = 10,
  kReset = 13,
};

struct Header {
  static constexpr uint32_t kTypeMask = 0xf;  // 0 in a request
  static constexpr uint32_t kReply = 0x1;
  static constexpr uint32_t kNoReply = 0x10;
  static constexpr uint32_t kError = 0x20;
  uint16_t id;
  Verb verb;
  uint32_t size_bytes;  // with the header
  uint32_t flags;
  uint32_t error;
};
static_assert(sizeof(Header) == 16);

// JSON text with the sender's capabilities follows.
struct Version {
  uint16_t major;
  uint16_t minor;
};

// Of regions and of mappings.
inline constexpr uint32_t kReadable = 1;
inline constexpr uint32_t kWritable = 2;

struct Map {
  uint32_t size_bytes;
  uint32_t flags;
  uint64_t file_offset;
  uint64_t address;
  uint64_t length;
};

struct Unmap {
  static constexpr uint32_t kAll = 2;
  uint32_t size_bytes;
  uint32_t flags;
  uint64_t address;
  uint64_t length;
};

struct DeviceInfo {
  static constexpr uint32_t kResettable = 1;
  static constexpr uint32_t kPci = 2;
  uint32_t size_bytes;
  uint32_t flags;
  uint32_t regions;
  uint32_t interrupt_kinds;
};

// The first six are the BARs.
enum Region : uint32_t { kRegisterBar = 0, kMsixBar = 4, kConfigSpace = 7, kRegions = 9 };

struct RegionInfo {
  uint32_t size_bytes;
  uint32_t flags;
  uint32_t region;
  uint32_t capabilities_offset;
  uint64_t length;
  uint64_t file_offset;
};

enum InterruptKind : uint32_t { kMsix = 2, kInterruptKinds = 5 };

struct InterruptInfo {
  static constexpr uint32_t kByEventfd = 1;
  uint32_t size_bytes;
  uint32_t flags;
  uint32_t kind;
  uint32_t count;
};

struct SetInterrupts {
  static constexpr uint32_t kTrigger = 0x20;  // rather than mask or unmask
  uint32_t size_bytes;
  uint32_t flags;
  uint32_t kind;
  uint32_t first;
  uint32_t count;
};

// The data follows in the request of a write, and in the reply to a read.
struct Access {
  uint64_t offset;
  uint32_t region;
  uint32_t count;
};

}  // namespace mana::sim::pci::vfio
