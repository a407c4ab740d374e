// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The kernel model's state as plain data: its files under /dev and /sys, and a status report.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sim/kernel/interface/host.h"

namespace mana::sim {

// A character device in /dev/infiniband.
struct DeviceNode {
  std::string name;  // "uverbs0", "rdma_cm"
  uint32_t major_number;
  uint32_t minor_number;
};

// Directories are implied by the paths of what they hold.
struct SysfsEntry {
  enum class Kind {
    kFile,
    kCounter,     // a file that changes without Host::sysfs_changed(): reread it on open
    kUnreadable,  // a file that can be opened, and whose reads fail with EINVAL
    kLink,
  };
  Kind kind;
  std::string path;     // relative to /sys
  std::string content;  // a link's target is relative to the link's directory
};

struct OwnedQp {
  std::string device;
  std::string type;  // "RC", "UC", "UD", "RAW" or "RSS"
  uint32_t number;   // for the rest, ask the adapter; 0 for RAW and RSS
};

struct ContextStatus {
  FileId file;
  std::string device;
  int pid;  // of the process that made it
  uint32_t doorbell_page;
  uint32_t pds, mrs, cqs;
  uint64_t pinned_bytes;
  std::vector<OwnedQp> qps;
};

struct CmIdStatus {
  int pid;
  std::string state;
  std::string local, remote;  // "127.0.0.1:7471"; empty if unset
};

struct PortStatus {
  std::string device;
  uint32_t number;
  bool active;
  std::vector<std::string> addresses;  // by GID index; empty for an unused slot
};

struct KernelStatus {
  bool removed;
  uint64_t commands;
  std::vector<PortStatus> ports;
  std::vector<ContextStatus> contexts;
  std::vector<CmIdStatus> cm_ids;
};

}  // namespace mana::sim
