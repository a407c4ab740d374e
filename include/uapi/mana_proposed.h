// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// PROPOSED additions to mana_ib, which no released kernel has: fast registration and UD from
// userspace. linux/ and the profile `proposed` answer them. See docs/kernel-proposal.md.
#pragma once

#include <cstdint>

namespace mana::uapi::proposed {

// A driver ioctl object. Every attribute is mandatory.
inline constexpr uint16_t kFmrObject = 0x1007;

enum FmrMethod : uint16_t { kQuery = 0x1000, kAlloc, kDestroy, kMrPages };

enum QueryAttr : uint16_t { kQueryResponse = 0x1000 };
enum AllocAttr : uint16_t {
  kAllocHandle = 0x1000,
  kAllocPd,
  kAllocMaxPages,
  kAllocLkey,
  kAllocRkey
};
enum DestroyAttr : uint16_t { kDestroyHandle = 0x1000 };
enum MrPagesAttr : uint16_t { kMrPagesHandle = 0x1000, kMrPagesFirst, kMrPagesAddresses };

inline constexpr uint32_t kMaxPagesPerCall = 4096;

struct QueryResponse {
  static constexpr uint32_t kMagic = 0x524d'4658;
  static constexpr uint32_t kVersion = 1;

  static constexpr uint32_t kDirectAllowed = 1 << 0;  // for this caller
  static constexpr uint32_t kMediatedMode = 1 << 1;
  static constexpr uint32_t kOobInSgl = 1 << 2;  // registrations set the WQE flag of that name
  static constexpr uint32_t kUd = 1 << 3;        // UD QPs and address handles; needs no privilege

  uint32_t magic;
  uint32_t version;
  uint32_t flags;
  uint32_t max_pages;
  uint64_t page_size_cap;
};
static_assert(sizeof(QueryResponse) == 24);

// In PdCommand::comp_mask.
inline constexpr uint32_t kFmrPd = 1u << 31;

enum UdQueue : unsigned { kUdSq, kUdRq, kUdQueues };

struct UdQpCommand {
  uint64_t queue_buf[kUdQueues];
  uint32_t queue_size[kUdQueues];
  uint32_t comp_mask;  // must be 0
  uint32_t reserved;
};
static_assert(sizeof(UdQpCommand) == 32);

// The QP number is the RQ's id.
struct UdQpResponse {
  uint32_t queue_id[kUdQueues];
};

struct AhResponse {
  uint8_t dest_mac[6];
  uint8_t reserved[2];
};

}  // namespace mana::uapi::proposed
