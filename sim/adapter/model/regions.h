// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "gdma/wqe.h"
#include "sim/adapter/config.h"
#include "sim/adapter/model/fault.h"
#include "sim/adapter/model/id_pool.h"
#include "sim/adapter/model/transfer.h"

namespace mana::sim {

using gdma::Sge;

// One way of using a key: the rights it takes, and the code of each way to get it wrong.
struct KeyUse {
  std::string_view what;
  std::string_view key_name;
  uint32_t rights;
  VendorError bad_key;
  VendorError bad_range;
  VendorError bad_rights;

  template <class Failure>
  Fault unmapped(const Failure& failure) const {
    return unmapped_fault(*failure.memory, bad_range, what, failure.address);
  }
};

namespace key_use {
using enum VendorError;
// clang-format off
inline constexpr KeyUse kSource{"the source buffer", "lkey", 0,
    kTxAtbMsgConfig, kTxAtbMsgAddrRange, kTxAtbMsgAccessViolation};
inline constexpr KeyUse kAddressVector{"the address vector", "lkey", 0,
    kTxAtbMsgConfig, kTxAtbMsgAddrRange, kTxAtbMsgAccessViolation};
inline constexpr KeyUse kPageTable{"the page table", "lkey", 0,
    kTxAtbMsgConfig, kTxAtbMsgAddrRange, kTxAtbMsgAccessViolation};
inline constexpr KeyUse kReadDestination{"the destination of a READ", "lkey", kLocalWrite,
    kRxAtbSgeMisconfig, kRxAtbSgeAddrRange, kRxAtbSgeAddrRight};
inline constexpr KeyUse kReceive{"the receive buffer", "lkey", kLocalWrite,
    kRxAtbSgeMisconfig, kRxAtbSgeAddrRange, kRxAtbSgeAddrRight};
inline constexpr KeyUse kPeerWrite{"the target of the peer's WRITE", "rkey", kRemoteWrite,
    kRxAtbRkeyMisconfig, kRxAtbRkeyAddrRange, kRxAtbRkeyAddrRight};
inline constexpr KeyUse kPeerRead{"the source of the peer's READ", "rkey", kRemoteRead,
    kRxAtbRkeyMisconfig, kRxAtbRkeyAddrRange, kRxAtbRkeyAddrRight};
// clang-format on
}  // namespace key_use

// Protection domains, and everything that has a key.
class Regions {
 public:
  explicit Regions(const AdapterConfig& config);

  Reply<uint32_t> create_pd(const PdRequest& request);
  Status destroy_pd(uint32_t pd);
  bool has_pd(uint32_t pd) const { return pds_.contains(pd); }
  void hold_pd(uint32_t pd) { ++pds_.at(pd).users; }
  void release_pd(uint32_t pd) { --pds_.at(pd).users; }

  Reply<uint32_t> create_mr(const MrRequest& request);
  Reply<uint32_t> create_physical_mr(uint32_t pd);
  Reply<uint32_t> create_device_mr(const DeviceMrRequest& request);
  Reply<uint32_t> create_fmr(uint32_t pd, uint32_t max_pages);
  Reply<uint32_t> create_window(uint32_t pd);
  Status destroy_key(uint32_t key);
  Status dma_addresses(uint32_t key, uint64_t first_page, std::span<uint64_t> addresses);

  Reply<uint32_t> create_device_memory(uint64_t length, uint64_t alignment_bytes);
  Status destroy_device_memory(uint32_t id);

  // An empty SGE is never at fault.
  MaybeFault check(uint32_t pd, std::span<const Sge> sges, const KeyUse& use) const;
  // Adds `data` to the transfer, at `offset` in the list, which must be long enough. Checks every
  // SGE that this touches.
  template <class Byte>
  MaybeFault stage(uint32_t pd, std::span<const Sge> sges, uint64_t offset, std::span<Byte> data,
                   const KeyUse& use, Transfer<Byte>& transfer) const;

  // Faults carry the MMQ's codes, and change nothing.
  MaybeFault fast_register(uint32_t pd, const Memory& owner, uint32_t key,
                           std::span<const std::byte> page_table);
  MaybeFault check_invalidation(uint32_t pd, uint32_t key) const;
  void invalidate(uint32_t key);

 private:
  enum class Kind : uint8_t { kUnused, kHost, kPhysical, kDevice, kFast, kWindow };

  struct Region {
    Kind kind = Kind::kUnused;
    bool valid = false;  // an FMR or a window grants nothing at first
    uint32_t pd = 0;
    uint32_t access = 0;
    uint64_t iova = 0;
    uint64_t length = 0;
    std::shared_ptr<Memory> memory;
    uint64_t address = 0;
    uint32_t max_pages = 0;
    uint32_t page_shift = 0;
    std::vector<uint64_t> pages;  // an FMR's DMA addresses
    uint64_t dma_start = 0;       // of an MR whose DMA addresses were asked for
    uint32_t created_key = 0;
    uint32_t key = 0;  // a fast registration changes the tag
  };
  struct Pd {
    PdRequest request;
    uint32_t users = 0;
  };
  struct DeviceMemory {
    std::shared_ptr<Memory> bytes;  // shared with its MRs
    uint64_t length = 0;
  };
  struct PinnedPage {
    Memory* memory;
    uint64_t address;
    const Region* mr;  // null for a page of the bus
  };

  Reply<uint32_t> add(Region region);
  const Region* find(uint32_t key) const;  // whatever the tag
  Region* find(uint32_t key);
  MaybeFault check_one(uint32_t pd, const Sge& sge, const KeyUse& use) const;
  MaybeFault check_fmr(uint32_t pd, uint32_t key, std::string_view verb) const;
  std::optional<PinnedPage> pinned_page(uint64_t dma_address) const;
  template <class Byte>
  MaybeFault stage_pages(const Region& fmr, uint64_t address, std::span<Byte> data,
                         const KeyUse& use, Transfer<Byte>& transfer) const;

  const AdapterConfig& config_;
  IdPool short_pd_ids_;
  IdPool long_pd_ids_;
  IdPool key_indices_;
  std::unordered_map<uint32_t, Pd> pds_;
  std::vector<Region> regions_;  // by key index, from the first
  std::unordered_map<uint32_t, DeviceMemory> device_memories_;
  uint32_t next_device_memory_ = 1;
  uint64_t device_bytes_used_ = 0;
  std::map<uint64_t, uint32_t> keys_by_dma_start_;
  uint64_t next_dma_address_;  // never reused, so a stale page table reaches nothing
};

}  // namespace mana::sim
