// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/model/regions.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "gdma/page_table.h"

namespace mana::sim {
namespace {

constexpr uint32_t kShortPdEnd = 1u << 16;

// Addresses are offsets, which the MR has already checked.
class OnboardMemory final : public Memory {
 public:
  explicit OnboardMemory(uint64_t length) : bytes_(length) {}

  size_t read(std::span<const ReadPiece> pieces) override {
    for (const auto& [at, data, size] : pieces) std::memcpy(data, &bytes_[at], size);
    return pieces.size();
  }
  size_t write(std::span<const WritePiece> pieces) override {
    for (const auto& [at, data, size] : pieces) std::memcpy(&bytes_[at], data, size);
    return pieces.size();
  }

 private:
  std::vector<std::byte> bytes_;
};

bool fits(uint64_t offset, uint64_t length, uint64_t room) {
  return offset <= room && length <= room - offset;
}

std::string rights_text(uint32_t access) {
  std::string text;
  for (const auto& [bit, name] : {std::pair{kLocalWrite, "LOCAL_WRITE"},
                                  {kRemoteWrite, "REMOTE_WRITE"},
                                  {kRemoteRead, "REMOTE_READ"}}) {
    if (access & bit) text.append(text.empty() ? "" : ", ").append(name);
  }
  return text.empty() ? "local reading" : text;
}

}  // namespace

Regions::Regions(const AdapterConfig& config)
    : config_(config),
      short_pd_ids_(1, std::min(config.limits.max_pd, kShortPdEnd - 1), 1,
                    config.numbering.reuse_at_once),
      long_pd_ids_(std::max(config.numbering.first_pd, kShortPdEnd), config.limits.max_pd, 1,
                   config.numbering.reuse_at_once),
      key_indices_(config.numbering.first_key_index, config.limits.max_mr, 1,
                   config.numbering.reuse_at_once),
      next_dma_address_(config.numbering.first_dma_address) {}

Reply<uint32_t> Regions::create_pd(const PdRequest& request) {
  IdPool& ids = request.short_number ? short_pd_ids_ : long_pd_ids_;
  const auto id = pds_.size() < config_.limits.max_pd ? ids.take() : std::nullopt;
  if (!id) return refuse("all {} PDs are in use", config_.limits.max_pd);
  pds_[*id] = {request};
  return *id;
}

Status Regions::destroy_pd(uint32_t pd) {
  if (!has_pd(pd)) return refuse("there is no PD {:#x}", pd);
  if (pds_[pd].users > 0) return refuse("PD {:#x} still has {} QPs or keys", pd, pds_[pd].users);
  pds_.erase(pd);
  (pd < kShortPdEnd ? short_pd_ids_ : long_pd_ids_).give_back(pd);
  return Done{};
}

Reply<uint32_t> Regions::add(Region region) {
  if (!has_pd(region.pd)) return refuse("there is no PD {:#x}", region.pd);
  const auto index = key_indices_.take();
  if (!index) return refuse("all {} memory keys are in use", config_.limits.max_mr);
  hold_pd(region.pd);

  // A reused index gets the next tag, so that the old key stays dead.
  const uint32_t slot = *index - config_.numbering.first_key_index;
  const uint32_t tag =
      slot < regions_.size() ? regions_[slot].key + 1 : config_.numbering.first_key_tag;
  if (slot == regions_.size()) regions_.emplace_back();
  region.key = region.created_key =
      gdma::memory_key::Index::put(*index) | gdma::memory_key::Tag::put(tag);
  regions_[slot] = std::move(region);
  return regions_[slot].key;
}

Reply<uint32_t> Regions::create_mr(const MrRequest& request) {
  if (!request.memory || request.length == 0 ||
      request.length - 1 > ~std::max(request.address, request.iova)) {
    return refuse("an MR of {} bytes at {:#x} is empty or wraps", request.length, request.address);
  }
  return add({.kind = Kind::kHost,
              .valid = true,
              .pd = request.pd,
              .access = request.access,
              .iova = request.iova,
              .length = request.length,
              .memory = request.memory,
              .address = request.address});
}

Reply<uint32_t> Regions::create_physical_mr(uint32_t pd) {
  if (!config_.bus) return Refusal{"there are no physical addresses", StatusCode::kUnsupported};
  if (!has_pd(pd) || !pds_[pd].request.allow_physical) {
    return refuse("PD {:#x} does not allow physical keys", pd);
  }
  return add({.kind = Kind::kPhysical,
              .valid = true,
              .pd = pd,
              .access = kLocalWrite,
              .length = UINT64_MAX,
              .memory = config_.bus});
}

Reply<uint32_t> Regions::create_device_mr(const DeviceMrRequest& request) {
  const auto found = device_memories_.find(request.device_memory);
  if (found == device_memories_.end()) {
    return refuse("there is no device memory {}", request.device_memory);
  }
  if (request.length == 0 || !fits(request.offset, request.length, found->second.length)) {
    return refuse("{} bytes at offset {} are no part of a device memory of {}", request.length,
                  request.offset, found->second.length);
  }
  return add({.kind = Kind::kDevice,
              .valid = true,
              .pd = request.pd,
              .access = request.access,
              .length = request.length,
              .memory = found->second.bytes,
              .address = request.offset});
}

Reply<uint32_t> Regions::create_fmr(uint32_t pd, uint32_t max_pages) {
  if (!has_pd(pd) || !pds_[pd].request.allow_fmr) return refuse("PD {:#x} does not allow FMRs", pd);
  if (max_pages == 0 || max_pages > gdma::kMaxFmrPages) {
    return refuse("an FMR has 1 to {} pages, not {}", gdma::kMaxFmrPages, max_pages);
  }
  return add({.kind = Kind::kFast, .pd = pd, .max_pages = max_pages});
}

Reply<uint32_t> Regions::create_window(uint32_t pd) {
  return add({.kind = Kind::kWindow, .pd = pd});
}

Status Regions::destroy_key(uint32_t key) {
  Region* region = find(key);
  if (!region || region->created_key != key) return refuse("there is no key {:#x}", key);
  release_pd(region->pd);
  keys_by_dma_start_.erase(region->dma_start);
  key_indices_.give_back(gdma::memory_key::Index::get(key));
  *region = {.key = region->key};
  return Done{};
}

Reply<uint32_t> Regions::create_device_memory(uint64_t length, uint64_t alignment_bytes) {
  const uint64_t total = config_.limits.device_memory_bytes;
  if (length == 0 || !fits(device_bytes_used_, length, total)) {
    return refuse("cannot allocate {} bytes of device memory; {} are free", length,
                  total - device_bytes_used_);
  }
  if (alignment_bytes > total || std::popcount(alignment_bytes) > 1) {
    return refuse("cannot align device memory to {} bytes", alignment_bytes);
  }
  if (device_memories_.size() >= config_.limits.max_mr) {
    return refuse("device memory is already in {} pieces", device_memories_.size());
  }
  device_bytes_used_ += length;
  device_memories_[next_device_memory_] = {std::make_shared<OnboardMemory>(length), length};
  return next_device_memory_++;
}

Status Regions::destroy_device_memory(uint32_t id) {
  const auto found = device_memories_.find(id);
  if (found == device_memories_.end()) return refuse("there is no device memory {}", id);
  if (found->second.bytes.use_count() > 1) return refuse("device memory {} still has MRs", id);
  device_bytes_used_ -= found->second.length;
  device_memories_.erase(found);
  return Done{};
}

const Regions::Region* Regions::find(uint32_t key) const {
  const uint32_t slot = gdma::memory_key::Index::get(key) - config_.numbering.first_key_index;
  return slot < regions_.size() && regions_[slot].kind != Kind::kUnused ? &regions_[slot] : nullptr;
}

Regions::Region* Regions::find(uint32_t key) {
  return const_cast<Region*>(std::as_const(*this).find(key));
}

MaybeFault Regions::check_one(uint32_t pd, const Sge& sge, const KeyUse& use) const {
  const auto blame = [&](VendorError code, std::string_view problem) {
    return fault(code, "{}, {} bytes at {:#x}, has {} {:#x}, which {}", use.what, sge.length,
                 sge.address, use.key_name, sge.key, problem);
  };
  const Region* region = find(sge.key);
  if (!region) return blame(use.bad_key, "is not registered");
  if (region->pd != pd) return blame(use.bad_key, "belongs to another PD than the QP");
  if (!region->valid) {
    return blame(use.bad_key, region->kind == Kind::kWindow
                                  ? "is a window that is not bound"
                                  : "is an FMR that was invalidated or never registered");
  }
  if (region->key != sge.key) {
    return blame(use.bad_key, fmt::format("is stale: that region's key is {:#x}", region->key));
  }
  if ((region->access & use.rights) != use.rights) {
    return blame(use.bad_rights, fmt::format("lacks {}: it allows only {}", rights_text(use.rights),
                                             rights_text(region->access)));
  }
  if (sge.address < region->iova || !fits(sge.address - region->iova, sge.length, region->length)) {
    return blame(use.bad_range,
                 fmt::format("covers only {} bytes at {:#x}", region->length, region->iova));
  }
  return {};
}

MaybeFault Regions::check(uint32_t pd, std::span<const Sge> sges, const KeyUse& use) const {
  for (const Sge& sge : sges) {
    if (sge.length == 0) continue;
    if (auto problem = check_one(pd, sge, use)) return problem;
  }
  return {};
}

template <class Byte>
MaybeFault Regions::stage_pages(const Region& fmr, uint64_t address, std::span<Byte> data,
                                const KeyUse& use, Transfer<Byte>& transfer) const {
  const uint64_t page_mask = (uint64_t{1} << fmr.page_shift) - 1;
  uint64_t offset = address - (fmr.iova & ~page_mask);
  while (!data.empty()) {
    const uint64_t dma_address = fmr.pages[offset >> fmr.page_shift] + (offset & page_mask);
    const uint64_t in_page = dma_address % gdma::kPageBytes;
    const auto page = pinned_page(dma_address - in_page);
    if (!page) {
      return fault(use.bad_range,
                   "{} lies in FMR {:#x}, whose page at DMA address {:#x} is in no MR", use.what,
                   fmr.key, dma_address - in_page);
    }
    const size_t size = std::min<uint64_t>(data.size(), gdma::kPageBytes - in_page);
    transfer.add(*page->memory, page->address + in_page, data.first(size));
    data = data.subspan(size);
    offset += size;
  }
  return {};
}

template <class Byte>
MaybeFault Regions::stage(uint32_t pd, std::span<const Sge> sges, uint64_t offset,
                          std::span<Byte> data, const KeyUse& use, Transfer<Byte>& transfer) const {
  for (const Sge& sge : sges) {
    if (data.empty()) break;
    if (offset >= sge.length) {
      offset -= sge.length;
      continue;
    }
    if (auto problem = check_one(pd, sge, use)) return problem;
    const Region& region = *find(sge.key);
    const uint64_t address = sge.address + offset;
    const std::span<Byte> part = data.first(std::min<uint64_t>(data.size(), sge.length - offset));
    if (region.kind != Kind::kFast) {
      transfer.add(*region.memory, region.address + (address - region.iova), part);
    } else if (auto problem = stage_pages(region, address, part, use, transfer)) {
      return problem;
    }
    data = data.subspan(part.size());
    offset = 0;
  }
  return {};
}

template MaybeFault Regions::stage(uint32_t, std::span<const Sge>, uint64_t, std::span<std::byte>,
                                   const KeyUse&, Gather&) const;
template MaybeFault Regions::stage(uint32_t, std::span<const Sge>, uint64_t,
                                   std::span<const std::byte>, const KeyUse&, Scatter&) const;

}  // namespace mana::sim
