// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The system calls that the preload library forwards to the daemon.
//
// A process has one SOCK_SEQPACKET connection, on which each Request gets one Reply. The daemon
// reads and writes a call's arguments in the caller's memory, as a kernel would.
#pragma once

#include <array>
#include <cstdint>

namespace mana::sim::host {

// Guards against a preload library and a daemon from different builds.
inline constexpr uint32_t kProtocolVersion = 1;

enum class Call : uint32_t {
  kHello,    // argument: the run, address: the image mark. Passes /proc/self/{mem,maps}.
  kRefresh,  // name: a device node, or empty. Updates the file tree; returns the node's number.
  kOpen,     // name: a device node. Returns a descriptor.
  kNetlink,  // Returns a descriptor that answers as a NETLINK_RDMA socket.
  kStat,     // file. Returns its device number.
  kIoctl,    // file, argument: the request, address. May return a descriptor.
  kWrite,    // file, address, size_bytes. May return a descriptor.
  kRead,     // file, address, size_bytes. Returns the count.
  kMmap,     // file, argument: the offset, size_bytes, shared. Returns a socket for Doorbells.
  kSettle,   // Returns once the daemon has acted on every descriptor closed so far.
};

inline constexpr int32_t kNoDescriptor = -1;

struct Request {
  uint32_t version = kProtocolVersion;
  Call call{};
  uint64_t file = 0;  // the inode number of the descriptor
  uint64_t argument = 0;
  uint64_t address = 0;
  uint64_t size_bytes = 0;
  uint32_t shared = 0;
  // Repeats Reply::wanted_descriptor. That descriptor is passed along, unless it is not open.
  int32_t shown_descriptor = kNoDescriptor;
  std::array<char, 32> name{};
};

struct Reply {
  int32_t error = 0;
  // The command names a descriptor that the daemon may not look up: show it and ask again.
  int32_t wanted_descriptor = kNoDescriptor;
  uint64_t value = 0;
  // Where a command's caller expects the number of the descriptor that is returned.
  uint64_t number_address = 0;
  uint64_t number_size_bytes = 0;
};

// One trapped store. It gets no reply.
struct Doorbell {
  uint64_t value;
  uint32_t offset;
  uint32_t size_bytes;
};

}  // namespace mana::sim::host
