// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The headers of commands. Bodies grow at their end from one version to the next, so what a
// driver leaves out of a request is zero, and it gets as much of a response as it asks for.
#pragma once

#include <cstdint>
#include <string_view>

#include "sim/adapter/commands.h"

namespace mana::sim::pci {

inline constexpr uint32_t kMaxMessageBytes = 4096;

struct MessageDescriptor {
  uint32_t kind;
  uint32_t code;
  uint16_t version;
  uint16_t id;
  uint32_t size_bytes;  // with the header
};

enum class DeviceType : uint16_t { kChannel = 1, kEthernet = 2, kRdma = 3 };

struct DeviceId {
  DeviceType type;
  uint16_t instance;
};

struct RequestHeader {
  MessageDescriptor request;
  MessageDescriptor response;
  DeviceId device;
  uint32_t activity;
};
static_assert(sizeof(RequestHeader) == 40);

struct ResponseHeader {
  MessageDescriptor response;
  DeviceId device;
  uint32_t activity;
  StatusCode status;
  uint32_t unused;
};
static_assert(sizeof(ResponseHeader) == 32);

// The body of each request has one, as kCommand.
struct Command {
  uint32_t code;
  std::string_view name;
};

// The response of a command that makes an object.
struct Handle {
  uint64_t value;
};

enum class QueueType : uint32_t { kSend = 1, kRecv = 2, kEvent = 4 };

}  // namespace mana::sim::pci
