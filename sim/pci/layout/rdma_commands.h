// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The commands of the RDMA device. Addresses have their bytes reversed.
#pragma once

#include <cstddef>

#include "sim/pci/layout/message.h"

namespace mana::sim::pci {

struct QueryRdma {
  static constexpr Command kCommand{0x30001, "QUERY_RDMA"};
  static constexpr uint64_t kOffersErrorCqes = 1 << 4;
  static constexpr uint64_t kOffersDeviceCounters = 1 << 5;
  static constexpr uint64_t kMsnInWqe = 1 << 7;
  static constexpr uint64_t kFmrInOob = 1 << 8;
  static constexpr uint64_t kExtendedWqes = 1 << 9;
  static constexpr uint64_t kSqWithoutRollback = 1 << 14;

  struct Response {
    uint32_t send_id_bound;
    uint32_t recv_id_bound;
    uint32_t cq_id_bound;
    uint32_t qps;
    uint32_t cqs;
    uint32_t mrs;
    uint32_t pds;
    uint32_t inbound_reads;
    uint32_t outbound_reads;
    uint32_t windows;
    uint32_t srqs;
    uint32_t send_ring_bytes;
    uint32_t responder_ring_bytes;
    uint32_t read_ring_bytes;
    uint32_t recv_ring_bytes;
    uint32_t send_sges;
    uint32_t recv_sges;
    uint32_t inline_bytes;
    uint64_t features;
  };
};
static_assert(offsetof(QueryRdma::Response, features) == 72);

// Every later request starts with the handle that this one returns.
struct OpenRdma {
  static constexpr Command kCommand{0x30002, "OPEN_RDMA"};
  static constexpr uint64_t kWantsErrorCqes = 1 << 1;
  uint32_t fatal_event_queue;
  uint32_t unused;
  uint64_t features;
};

struct CloseRdma {
  static constexpr Command kCommand{0x30003, "CLOSE_RDMA"};
  uint64_t adapter;
};

enum class AddressChange : uint32_t { kAdd = 1, kRemove = 2 };

struct ConfigureGid {
  static constexpr Command kCommand{0x30004, "CONFIGURE_GID"};
  uint64_t adapter;
  AddressChange change;
  uint32_t family;
  Gid gid;
};

struct ConfigureMac {
  static constexpr Command kCommand{0x30005, "CONFIGURE_MAC"};
  uint64_t adapter;
  AddressChange change;
  Mac mac;
};

struct CreateCq {
  static constexpr Command kCommand{0x30008, "CREATE_CQ"};
  uint64_t adapter;
  uint64_t region;
  uint32_t event_queue;
  uint32_t doorbell_page;

  struct Response {
    uint64_t handle;
    uint32_t id;
    uint32_t unused;
  };
};

struct DestroyCq {
  static constexpr Command kCommand{0x30009, "DESTROY_CQ"};
  uint64_t adapter;
  uint64_t cq;
};

// The requests that create QPs start with the first of these, and end with the second.
struct QpParents {
  uint64_t adapter;
  uint64_t pd;
  uint64_t send_cq;
  uint64_t recv_cq;
};

struct QpSizes {
  uint32_t doorbell_page;
  uint32_t max_send_wr;
  uint32_t max_recv_wr;
  uint32_t max_send_sge;
  uint32_t max_recv_sge;
};

struct CreateUdQp {
  static constexpr Command kCommand{0x30006, "CREATE_UD_QP"};
  enum class Type : uint32_t { kGsi = 1, kUd = 4 };
  QpParents parents;
  uint64_t send_region;
  uint64_t recv_region;
  Type type;
  QpSizes sizes;

  struct Response {
    uint64_t handle;
    uint32_t send_id;
    uint32_t recv_id;
  };
};
static_assert(offsetof(CreateUdQp, sizes) == 52);

struct CreateUcQp {
  static constexpr Command kCommand{0x30020, "CREATE_UC_QP"};
  QpParents parents;
  uint64_t send_region;
  uint64_t recv_region;
  uint64_t mmq_region;
  uint64_t flags;
  QpSizes sizes;

  struct Response {
    uint64_t handle;
    uint32_t send_id;
    uint32_t recv_id;
    uint32_t mmq_id;
    uint32_t unused;
  };
};
static_assert(offsetof(CreateUcQp, sizes) == 64);

struct CreateRcQp {
  static constexpr Command kCommand{0x3000a, "CREATE_RC_QP"};
  static constexpr uint64_t kNoMmq = 2;
  static constexpr uint64_t kFixedWqes = 8;
  static constexpr uint64_t kMsnInWqe = 16;  // The model expects it in every fixed WQE.
  QpParents parents;
  uint64_t send_region;
  uint64_t responder_region;
  uint64_t mmq_region;
  uint64_t read_region;
  uint64_t recv_region;
  uint64_t unused[2];
  uint64_t flags;
  QpSizes sizes;
  uint8_t fixed_wqe_units;

  struct Response {
    uint64_t handle;
    uint32_t send_id;
    uint32_t responder_id;
    uint32_t mmq_id;
    uint32_t read_id;
    uint32_t recv_id;
    uint32_t unused;
  };
};
static_assert(offsetof(CreateRcQp, sizes) == 96 && offsetof(CreateRcQp, fixed_wqe_units) == 116);

struct DestroyUdQp {
  static constexpr Command kCommand{0x30007, "DESTROY_UD_QP"};
  uint64_t adapter;
  uint64_t qp;
};

struct DestroyConnectedQp {
  static constexpr Command kCommand{0x3000b, "DESTROY_QP"};
  uint64_t adapter;
  uint64_t qp;
};

struct ModifyQp {
  static constexpr Command kCommand{0x3000d, "MODIFY_QP"};
  // The bits of ibv_qp_attr_mask.
  enum Attribute : uint32_t {
    kState = 1 << 0,
    kAccess = 1 << 3,
    kQkey = 1 << 6,
    kPath = 1 << 7,
    kMtu = 1 << 8,
    kTimeout = 1 << 9,
    kRetryCount = 1 << 10,
    kRnrRetry = 1 << 11,
    kRqPsn = 1 << 12,
    kMaxRdAtomic = 1 << 13,
    kMinRnrTimer = 1 << 15,
    kSqPsn = 1 << 16,
    kMaxDestRdAtomic = 1 << 17,
    kDestQp = 1 << 20,
  };
  // Older versions end after the path, although their mask names these.
  static constexpr uint64_t kSinceVersion3 = kQkey | kAccess | kTimeout | kMaxRdAtomic;

  struct Path {
    Gid source_gid;
    Gid dest_gid;
    Mac source_mac;
    Mac dest_mac;
    uint8_t source_family;
    uint8_t dest_family;
    uint8_t hop_limit;
    uint8_t dscp;
    uint16_t udp_source_port;
    uint16_t udp_dest_port;
    uint32_t flow_label;
  };

  uint64_t adapter;
  uint64_t qp;
  uint64_t mask;
  uint32_t state;
  uint32_t mtu;  // as ibv_mtu
  uint32_t rq_psn;
  uint32_t sq_psn;
  uint32_t dest_qp;
  uint32_t max_dest_rd_atomic;
  uint32_t retry_count;
  uint32_t rnr_retry;
  uint32_t min_rnr_timer;
  uint32_t rate_limit;
  Path path;
  uint64_t unused;
  uint32_t qkey;
  uint32_t access;
  uint8_t timeout;
  uint8_t max_rd_atomic;
};
static_assert(offsetof(ModifyQp, path) == 64 && offsetof(ModifyQp, timeout) == 136);

// They all count congestion, which the model never meets.
struct QueryDeviceCounters {
  static constexpr Command kCommand{0x30023, "QUERY_DEVICE_COUNTERS"};
};

struct QueryCounters {
  static constexpr Command kCommand{0x30022, "QUERY_COUNTERS"};
  uint64_t adapter;

  struct Response {
    uint64_t values[34];
  };
};

}  // namespace mana::sim::pci
