// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/kernel/libibverbs.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "providers/mana/kernel/layout.h"
#include "providers/mana/kernel/symbols.h"
#include "uapi/mana_abi.h"

namespace mana::kernel {
namespace {

// A private ABI number is that of the release which introduced it.
constexpr unsigned kOldestPrivateAbi = 34;
constexpr unsigned kPrivateAbiLimit = 256;

constinit unsigned loaded_abi = 0;
constinit Layout loaded_layout{};

// Gives null, or the name of a symbol that is missing.
const char* bind_symbols() {
  const char* missing = nullptr;
  const auto need = [&](const char* name) {
    void* address = find_symbol(name);
    if (!address) missing = name;
    return address;
  };
#define MANA_BIND(name, signature) name.address = need(#name);
  MANA_LIBIBVERBS_FUNCTIONS(MANA_BIND)
#undef MANA_BIND
  verbs_allow_disassociate_destroy = static_cast<bool*>(need("verbs_allow_disassociate_destroy"));
  verbs_log = reinterpret_cast<driver::LogFunction*>(find_symbol("__verbs_log"));
  return missing;
}

void decline(const char* failure, const char* subject) {
  std::fprintf(stderr,
               "libmana: cannot %s %s in %s, and leaves MANA devices to other providers. Use the "
               "libibverbs of rdma-core 36 to 65, or a later libmana.\n",
               failure, subject, libibverbs_path());
}

bool verify_library() {
  if (const char* missing = bind_symbols()) {
    decline("find", missing);
    return false;
  }
  if (const char* doubt = loaded_layout.measure()) {
    decline("verify", doubt);
    return false;
  }
  return true;
}

}  // namespace

void register_driver(const driver::DeviceOperations& operations) {
  for (loaded_abi = kOldestPrivateAbi; loaded_abi < kPrivateAbiLimit; ++loaded_abi) {
    char name[40];
    std::snprintf(name, sizeof name, "verbs_register_driver_%u", loaded_abi);
    const driver::Function<void(const driver::DeviceOperations*)> function{find_symbol(name)};
    if (function.address) return function(&operations);
  }
  decline("find", "verbs_register_driver");
}

bool fits_libibverbs() {
  static constinit std::optional<bool> fits;
  if (!fits) fits = verify_library();
  return *fits;
}

unsigned private_abi() {
  return loaded_abi;
}

ibv_context* new_context(ibv_device* device, int cmd_fd) {
  const size_t offset = loaded_layout.context_offset;
  auto* start = reinterpret_cast<std::byte*>(_verbs_init_and_alloc_context(
      device, cmd_fd, offset + sizeof(ibv_context) + sizeof(ContextTail), 0, uapi::kDriverId));
  return start ? reinterpret_cast<ibv_context*>(start + offset) : nullptr;
}

void delete_context(ibv_context& context) {
  if (ibv_context* stand_in = ContextTail::of(context).stand_in) {
    std::free(verbs_context_of(*stand_in));
  }
  driver::VerbsContext* verbs = verbs_context_of(context);
  verbs_uninit_context(verbs);
  std::free(verbs);
}

driver::VerbsContext* verbs_context_of(ibv_context& context) {
  return reinterpret_cast<driver::VerbsContext*>(reinterpret_cast<std::byte*>(&context) -
                                                 loaded_layout.context_offset);
}

void set_operations(ibv_context& context, const driver::Operations& operations) {
  const auto ours = std::bit_cast<std::array<const void*, driver::kOperationCount>>(operations);
  OperationTable table{};
  for (size_t i = 0; i < ours.size(); ++i) table[loaded_layout.slots[i]] = ours[i];
  verbs_set_ops(verbs_context_of(context), table.data());
}

int direct_events_to(ibv_context& context, int event_fd) {
  ibv_context*& stand_in = ContextTail::of(context).stand_in;
  if (!stand_in) {
    const size_t offset = loaded_layout.context_offset;
    auto* copy = static_cast<std::byte*>(std::malloc(offset + sizeof context));
    if (!copy) return ENOMEM;
    std::memcpy(copy, verbs_context_of(context), offset + sizeof context);
    stand_in = reinterpret_cast<ibv_context*>(copy + offset);
  }
  stand_in->async_fd = event_fd;
  return 0;
}

ibv_context& creating_context(ibv_context& context) {
  ibv_context* stand_in = ContextTail::of(context).stand_in;
  if (!stand_in) return context;
  // The program may have renumbered the descriptor since the copy was made.
  if (stand_in->cmd_fd != context.cmd_fd) stand_in->cmd_fd = context.cmd_fd;
  return *stand_in;
}

// Inlined, GCC can mistake the QP for its smaller base, and warn of an overflow.
[[gnu::noinline]] void announce_builders(driver::Qp& qp, void (*later_builder)(ibv_qp_ex*)) {
  auto* bytes = reinterpret_cast<std::byte*>(&qp);
  // A layout that needs more room was declined, which the compiler cannot know.
  const size_t mask_offset =
      std::min<size_t>(loaded_layout.qp_mask_offset, sizeof qp - driver::Qp::kPrivateBytes);
  for (size_t at = driver::Qp::kLaterBuildersOffset; at < mask_offset; at += sizeof later_builder) {
    std::memcpy(bytes + at, &later_builder, sizeof later_builder);
  }
  std::memcpy(bytes + mask_offset, &driver::Qp::kHasBuilders, sizeof driver::Qp::kHasBuilders);
}

}  // namespace mana::kernel
