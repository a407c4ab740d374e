// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/firmware/memory_keys.h"

#include "sim/pci/firmware/refusal.h"

namespace mana::sim::pci {

MemoryKeys::MemoryKeys(Core& core) : core_(core) {
  core.commands.add(this, &MemoryKeys::create_pd, &MemoryKeys::destroy_pd, &MemoryKeys::create_mr,
                    &MemoryKeys::destroy_mr, &MemoryKeys::allocate_device_memory,
                    &MemoryKeys::free_device_memory);
}

CreatePd::Response MemoryKeys::create_pd(const CreatePd& request) {
  constexpr uint32_t kKnown =
      CreatePd::kShortNumber | CreatePd::kAllowFmr | CreatePd::kAllowPhysical;
  require((request.flags & ~kKnown) == 0, "the flags {:#x} are not all known", request.flags);
  const uint32_t pd = granted(
      core_.adapter.create_pd({.short_number = (request.flags & CreatePd::kShortNumber) != 0,
                               .allow_fmr = (request.flags & CreatePd::kAllowFmr) != 0,
                               .allow_physical = (request.flags & CreatePd::kAllowPhysical) != 0}));
  return {pd, pd};
}

void MemoryKeys::destroy_pd(const DestroyPd& request) {
  granted(core_.adapter.destroy_pd(number_of(request.pd)));
}

CreateMr::Response MemoryKeys::create_mr(const CreateMr& request) {
  const uint32_t key = create_key(request);
  return {key, key, key};
}

uint32_t MemoryKeys::create_key(const CreateMr& request) {
  const uint32_t pd = number_of(request.pd);
  switch (request.type) {
    case CreateMr::Type::kPhysical:
      return granted(core_.adapter.create_physical_mr(pd));
    case CreateMr::Type::kVirtual:
      return register_region(pd, request.source, request.start, request.rights);
    case CreateMr::Type::kFast:
      require(request.fmr_page_shift_above_12() == 0, "an FMR is reserved in pages of 4 KiB");
      return granted(core_.adapter.create_fmr(pd, request.fmr_max_pages()));
    case CreateMr::Type::kZeroBased:
      return register_region(pd, request.source, 0, static_cast<uint32_t>(request.start));
    case CreateMr::Type::kDeviceMemory:
      return granted(
          core_.adapter.create_device_mr({pd, number_of(request.source), request.start,
                                          request.length, access_of_rights(request.rights)}));
    case CreateMr::Type::kWindow1:
    case CreateMr::Type::kWindow2:
      return granted(core_.adapter.create_window(pd));
  }
  throw refuse("there are no MRs of type {}", uint32_t(request.type));
}

uint32_t MemoryKeys::register_region(uint32_t pd, uint64_t region, uint64_t iova, uint32_t rights) {
  const auto [memory, address, length] = core_.regions.range(region);
  const uint32_t key = granted(
      core_.adapter.create_mr({pd, memory, address, length, iova, access_of_rights(rights)}));
  core_.regions.hand_over(region);
  return key;
}

void MemoryKeys::destroy_mr(const DestroyMr& request) {
  granted(core_.adapter.destroy_key(number_of(request.mr)));
}

Handle MemoryKeys::allocate_device_memory(const AllocateDeviceMemory& request) {
  return {granted(core_.adapter.create_device_memory(request.length, request.alignment_bytes))};
}

void MemoryKeys::free_device_memory(const FreeDeviceMemory& request) {
  granted(core_.adapter.destroy_device_memory(number_of(request.memory)));
}

}  // namespace mana::sim::pci
