// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The two forms of a uverbs command. A write command is a fixed structure, sent by write() or
// wrapped in an ioctl. A method is an ioctl with a list of attributes. Each verb's file has a table
// of the commands that it serves.
#pragma once

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include <span>
#include <string_view>

#include "sim/kernel/uverbs/payload.h"
#include "sim/kernel/uverbs/uverbs_file.h"

namespace mana::sim::kernel {

struct Command {
  // Refuses unless the file has one.
  Context& context() const;

  Call& call;
  UverbsFile& file;
  Payload payload;
};

struct WriteCommand : Command {
  // Members past the end of an older library's structure are zero.
  template <class T>
  T request() const {
    if (!is_zero_from(core, sizeof(T))) refuse(EOPNOTSUPP, "the command has unknown members");
    return parse_prefix<T>(core);
  }
  template <class T>
  void respond(const T& value) const {
    call.fill(response, bytes_of(value));
  }
  // For the response_length member of an extended response.
  template <class T>
  uint32_t response_length() const {
    return std::min(sizeof(T), response.size_bytes);
  }

  std::vector<std::byte> core;
  UserRange response;
};

// Each accessor refuses an attribute that is missing or has the wrong size.
class Attributes {
 public:
  Attributes(Call& call, uint64_t address, std::vector<ib_uverbs_attr> list)
      : call_(call), address_(address), list_(std::move(list)) {}

  bool has(uint16_t id) const;
  std::vector<std::byte> bytes(uint16_t id) const;
  template <class T>
  T value(uint16_t id) const {
    return parse_prefix<T>(exact_bytes(id, sizeof(T)));
  }
  // Of either 32 or 64 bits; 0 if absent.
  uint32_t flags(uint16_t id, uint32_t known_flags) const;
  uint64_t handle(uint16_t id) const;
  std::optional<int> descriptor(uint16_t id) const;

  UserRange output(uint16_t id) const;
  template <class T>
  void put(uint16_t id, const T& value) const {
    put_bytes(id, bytes_of(value));
  }
  void put_bytes(uint16_t id, std::span<const std::byte> value) const;
  void put_handle(uint16_t id, uint64_t handle) const;
  // Where the number of a new handle or descriptor goes.
  uint64_t handle_address(uint16_t id) const;

 private:
  const ib_uverbs_attr& find(uint16_t id) const;
  std::vector<std::byte> exact_bytes(uint16_t id, size_t size_bytes) const;
  uint64_t address_of(const ib_uverbs_attr& attribute) const;

  Call& call_;
  uint64_t address_;
  std::vector<ib_uverbs_attr> list_;
};

struct Method : Command {
  Attributes attributes;
};

enum class DriverPayload {
  kNone,     // methods only: the attributes that carry one are unknown
  kIgnored,  // passed to a driver that has no use for it
  kUsed,
};

using Availability = bool KernelFeatures::*;  // null: in every profile

struct WriteSpec {
  uint32_t code;
  std::string_view name;
  void (*run)(const WriteCommand&);
  uint16_t request_bytes;  // for an extended command, the least
  uint16_t response_bytes = 0;
  DriverPayload payload = DriverPayload::kIgnored;
  Availability available = nullptr;
};

struct MethodSpec {
  uint16_t object;
  uint16_t method;
  std::string_view name;
  void (*run)(const Method&);
  uint16_t last_attribute;  // ids run up to this one from the start of its namespace
  DriverPayload payload = DriverPayload::kNone;
  Availability available = nullptr;
};

constexpr uint32_t extended(uint32_t code) {
  return code | IB_USER_VERBS_CMD_FLAG_EXTENDED;
}

struct CommandTable {
  std::span<const WriteSpec> writes;
  std::span<const MethodSpec> methods;
};

extern const CommandTable kDeviceCommands;
extern const CommandTable kPdCommands;
extern const CommandTable kMemoryCommands;
extern const CommandTable kCqCommands;
extern const CommandTable kQpCommands;
extern const CommandTable kModifyQpCommands;
extern const CommandTable kAddressCommands;
extern const CommandTable kEthernetCommands;
extern const CommandTable kFmrCommands;

void run_write(Call& call, UverbsFile& file, UserRange data);
void run_method(Call& call, UverbsFile& file, uint64_t header_address);

// Handlers for the destroy commands that carry only a handle, and answer nothing.
template <class T>
void destroy_by_write(const WriteCommand& command) {
  command.context().destroy<T>(command.call, command.request<uint32_t>());
}

template <class T, uint16_t HandleAttribute = 0>
void destroy_by_method(const Method& method) {
  method.context().destroy<T>(method.call, method.attributes.handle(HandleAttribute));
}

}  // namespace mana::sim::kernel
