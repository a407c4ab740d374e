// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The driver-private parts of mana_ib's commands and responses, as of Linux 7.4. They are declared
// here because distributions' <rdma/mana-abi.h> is older than the kernels that people run.
//
// The kernel does not say how much of a response it wrote, so callers preset each one. Before 7.1
// it also ignores the tail of a long command: send one only if the context response offers it.
#pragma once

#include <cstdint>

namespace mana::uapi {

inline constexpr uint32_t kDriverId = 20;  // RDMA_DRIVER_MANA
inline constexpr uint32_t kAbiVersion = 1;

inline constexpr uint16_t kPciVendor = 0x1414;
inline constexpr uint16_t kPciVirtualFunction = 0x00ba;
inline constexpr uint16_t kPciPhysicalFunction = 0x00b9;

// ibv_device_attr::vendor_part_id.
enum PartId : uint32_t { kPartCombined = 0, kPartEthernet = 2, kPartRnic = 3 };

struct ContextResponse {
  static constexpr uint64_t kPdNumbers = 1 << 0;
  static constexpr uint64_t kRcExtensions = 1 << 1;  // says nothing about the firmware
  static constexpr uint64_t kSqWithoutRollback = 1 << 2;

  uint64_t comp_mask;
};

struct PdCommand {
  static constexpr uint32_t kShortPdn = 1 << 0;

  uint32_t comp_mask;
  uint32_t reserved;
};

struct PdResponse {
  uint32_t pdn;
  uint32_t reserved;
};

struct CqCommand {
  static constexpr uint16_t kRnicCq = 1 << 0;

  uint64_t buf_addr;
  uint16_t flags;
  uint16_t reserved0;
  uint32_t reserved1;
};
static_assert(sizeof(CqCommand) == 16);

struct CqResponse {
  static constexpr uint32_t kNoId = 0xffff'ffff;  // an Ethernet CQ gets its id with its QP

  uint32_t cqid;
  uint32_t reserved;
};

enum RcQueue : unsigned {
  kRcRequesterSq,
  kRcResponderSq,
  kRcRequesterRq,
  kRcResponderRq,
  kRcQueues
};

struct RcQpCommand {
  static constexpr uint32_t kFixedWqe = 1 << 0;
  static constexpr uint32_t kCreateMmq = 1 << 1;
  static constexpr uint32_t kBaseBytes = 48;  // without ContextResponse::kRcExtensions

  uint64_t queue_buf[kRcQueues];
  uint32_t queue_size[kRcQueues];
  uint64_t mmq_buf;
  uint32_t mmq_size;
  uint32_t comp_mask;
};
static_assert(sizeof(RcQpCommand) == 64);

struct RcQpResponse {
  static constexpr uint32_t kBaseBytes = 16;

  uint32_t queue_id[kRcQueues];
  uint32_t mmq_id;
  uint32_t reserved;
};
static_assert(sizeof(RcQpResponse) == 24);

enum UcQueue : unsigned { kUcSq, kUcRq, kUcMmq, kUcQueues };

struct UcQpCommand {
  uint64_t queue_buf[kUcQueues];
  uint32_t queue_size[kUcQueues];
  uint32_t comp_mask;
};
static_assert(sizeof(UcQpCommand) == 40);

struct UcQpResponse {
  uint32_t queue_id[kUcQueues];
  uint32_t reserved;
};

struct RawQpCommand {
  uint64_t sq_buf_addr;
  uint32_t sq_buf_size;
  uint32_t port;
};

struct RawQpResponse {
  uint32_t sqid;
  uint32_t cqid;
  uint32_t tx_vp_offset;
  uint32_t reserved;
};

struct WqCommand {
  uint64_t wq_buf_addr;
  uint32_t wq_buf_size;
  uint32_t reserved;
};

inline constexpr uint32_t kRssKeyBytes = 40;
inline constexpr uint32_t kMaxRssEntries = 64;

struct RssQpCommand {
  static constexpr uint8_t kToeplitz = 1;

  uint64_t rx_hash_fields_mask;
  uint8_t rx_hash_function;
  uint8_t reserved[7];
  uint32_t rx_hash_key_len;
  uint8_t rx_hash_key[kRssKeyBytes];
  uint32_t port;
};
static_assert(sizeof(RssQpCommand) == 64);

struct RssQpResponse {
  struct Entry {
    uint32_t cqid;
    uint32_t wqid;
  };

  uint64_t num_entries;
  Entry entries[kMaxRssEntries];
};
static_assert(sizeof(RssQpResponse) == 520);

}  // namespace mana::uapi
