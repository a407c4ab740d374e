// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The commands of the Ethernet device, whose ports are called vports.
#pragma once

#include <cstddef>

#include "sim/pci/layout/message.h"

namespace mana::sim::pci {

struct QueryEthernet {
  static constexpr Command kCommand{0x20001, "QUERY_ETHERNET"};

  struct Response {
    uint64_t capabilities[4];
    uint16_t vports;
    uint16_t unused0;
    uint32_t event_queues;
    uint16_t max_frame_bytes;
    uint16_t unused1[3];
  };
};
static_assert(offsetof(QueryEthernet::Response, max_frame_bytes) == 40);

// Its response starts with a mask of the statistics that follow.
struct QueryStatistics {
  static constexpr Command kCommand{0x20002, "QUERY_STATISTICS"};
};

// Linux reports this speed for the RDMA port too.
struct QueryLink {
  static constexpr Command kCommand{0x2000a, "QUERY_LINK"};
  uint64_t vport;

  struct Response {
    uint32_t allowed_mbps;
    uint32_t is_unconfigured;
    uint32_t link_mbps;
    uint32_t unused;
  };
};

struct ConfigureTransmit {
  static constexpr Command kCommand{0x20003, "CONFIGURE_TX"};
  uint64_t vport;
  uint32_t pd;
  uint32_t doorbell_page;

  struct Response {
    uint16_t vport_offset;
    uint8_t allows_short_format;
    uint8_t unused;
  };
};

// A work queue and its CQ.
struct CreateWorkQueue {
  static constexpr Command kCommand{0x20004, "CREATE_WQ"};
  static constexpr uint32_t kNoEventQueue = 0xffff;
  uint64_t vport;
  QueueType type;
  uint32_t unused;
  uint64_t wq_region;
  uint64_t cq_region;
  uint32_t wq_bytes;
  uint32_t cq_bytes;
  uint32_t moderation_context;
  uint32_t event_queue;

  struct Response {
    uint32_t wq_id;
    uint32_t cq_id;
    uint64_t handle;
  };
};
static_assert(offsetof(CreateWorkQueue, event_queue) == 44);

struct DestroyWorkQueue {
  static constexpr Command kCommand{0x20005, "DESTROY_WQ"};
  QueueType type;
  uint32_t unused;
  uint64_t queue;
};

struct FenceRecvQueue {
  static constexpr Command kCommand{0x20006, "FENCE_RQ"};
  uint64_t queue;
};

struct ConfigureReceive {
  static constexpr Command kCommand{0x20007, "CONFIGURE_RX"};
  static constexpr uint32_t kUnchanged = ~0u;
  uint64_t vport;
  uint16_t table_entries;
  uint16_t table_offset;
  uint32_t enable;
  uint32_t enable_hashing;
  uint8_t sets_default_queue;
  uint8_t unused[3];
  uint64_t default_queue;
};
static_assert(offsetof(ConfigureReceive, default_queue) == 24);

struct QueryVport {
  static constexpr Command kCommand{0x20008, "QUERY_VPORT"};
  uint32_t index;

  struct Response {
    uint32_t send_queues;
    uint32_t recv_queues;
    uint32_t table_entries;
    uint32_t unused0;
    Mac mac;
    uint16_t unused1;
    uint64_t handle;
  };
};
static_assert(offsetof(QueryVport::Response, handle) == 24);

}  // namespace mana::sim::pci
