// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The commands that Ethernet and RDMA share. Fields that the model never reads are left off the
// end.
#pragma once

#include <cstddef>

#include "sim/pci/layout/message.h"

namespace mana::sim::pci {

struct VerifyVersion {
  static constexpr Command kCommand{1, "VERIFY_VERSION"};
  uint64_t oldest_protocol;
  uint64_t newest_protocol;

  struct Response {
    uint64_t protocol;
    uint64_t capabilities;
  };
};

struct QueryResources {
  static constexpr Command kCommand{2, "QUERY_RESOURCES"};

  struct Response {
    uint32_t status;
    uint32_t send_queues;
    uint32_t recv_queues;
    uint32_t completion_queues;
    uint32_t event_queues;
    uint32_t doorbell_pages;
    uint32_t memory_keys;
    uint32_t moderation_contexts;
    uint32_t moderated_cqs;
    uint32_t vectors;
  };
};

struct ListDevices {
  static constexpr Command kCommand{3, "LIST_DEVICES"};

  struct Response {
    uint32_t count;
    uint32_t unused;
    DeviceId devices[64];
  };
};

// The header names the device.
struct RegisterDevice {
  static constexpr Command kCommand{4, "REGISTER_DEVICE"};

  struct Response {
    uint32_t pd;
    uint32_t physical_key;
    uint32_t doorbell_page;
  };
};

struct DeregisterDevice {
  static constexpr Command kCommand{5, "DEREGISTER_DEVICE"};
};

struct TestEventQueue {
  static constexpr Command kCommand{10, "TEST_EQ"};
  uint32_t id;
};

struct CreateQueue {
  static constexpr Command kCommand{12, "CREATE_QUEUE"};
  QueueType type;
  uint32_t unused0;
  uint32_t pd;
  uint32_t doorbell_page;
  uint64_t region;
  uint32_t unused1;
  uint32_t size_bytes;
  uint32_t throttle_shift;
  uint32_t vector;

  struct Response {
    uint32_t id;
  };
};
static_assert(offsetof(CreateQueue, vector) == 36);

struct DisableQueue {
  static constexpr Command kCommand{13, "DISABLE_QUEUE"};
  QueueType type;
  uint32_t id;
};

inline constexpr uint32_t kDoorbellPageResource = 27;

struct AllocateRange {
  static constexpr Command kCommand{22, "ALLOCATE_RANGE"};
  uint32_t resource;
  uint32_t count;
  uint32_t alignment;

  struct Response {
    uint32_t first;
  };
};

struct FreeRange {
  static constexpr Command kCommand{24, "FREE_RANGE"};
  uint32_t resource;
  uint32_t count;
  uint32_t first;
};

struct CreateDmaRegion {
  static constexpr Command kCommand{25, "CREATE_DMA_REGION"};
  uint64_t length;
  uint32_t offset;  // in the first page
  uint32_t page_shift_above_12;
  uint32_t total_pages;
  uint32_t listed_pages;
  uint64_t pages[504];
};
static_assert(sizeof(RequestHeader) + sizeof(CreateDmaRegion) == kMaxMessageBytes);

struct AddPages {
  static constexpr Command kCommand{26, "ADD_PAGES"};
  uint64_t region;
  uint32_t listed_pages;
  uint32_t unused;
  uint64_t pages[505];
};
static_assert(sizeof(RequestHeader) + sizeof(AddPages) == kMaxMessageBytes);

struct DestroyDmaRegion {
  static constexpr Command kCommand{27, "DESTROY_DMA_REGION"};
  uint64_t region;
};

struct CreatePd {
  static constexpr Command kCommand{29, "CREATE_PD"};
  static constexpr uint32_t kAllowPhysical = 1;
  static constexpr uint32_t kAllowFmr = 2;
  static constexpr uint32_t kShortNumber = 4;
  uint32_t flags;

  struct Response {
    uint64_t handle;
    uint32_t number;
    uint32_t unused;
  };
};

struct DestroyPd {
  static constexpr Command kCommand{30, "DESTROY_PD"};
  uint64_t pd;
};

struct CreateMr {
  static constexpr Command kCommand{31, "CREATE_MR"};
  enum class Type : uint32_t {
    kPhysical = 1,
    kVirtual = 2,
    kFast = 3,
    kZeroBased = 4,
    kDeviceMemory = 5,
    kWindow1 = 6,
    kWindow2 = 7,
  };
  uint64_t pd;
  Type type;
  uint32_t unused0;
  uint64_t source;  // a DMA region, or device memory; of kFast, the two fields below
  uint64_t start;   // the iova, or an offset in device memory; of kZeroBased, the rights
  uint32_t rights;  // gdma::region_access
  uint32_t unused1;
  uint64_t length;  // in device memory

  uint32_t fmr_page_shift_above_12() const { return static_cast<uint32_t>(source); }
  uint32_t fmr_max_pages() const { return source >> 32; }

  struct Response {
    uint64_t handle;
    uint32_t lkey;
    uint32_t rkey;
  };
};
static_assert(offsetof(CreateMr, length) == 40);

struct DestroyMr {
  static constexpr Command kCommand{32, "DESTROY_MR"};
  uint64_t mr;
};

struct AllocateDeviceMemory {
  static constexpr Command kCommand{96, "ALLOCATE_DM"};
  uint64_t length;
  uint32_t alignment_bytes;
};

struct FreeDeviceMemory {
  static constexpr Command kCommand{97, "FREE_DM"};
  uint64_t memory;
};

}  // namespace mana::sim::pci
