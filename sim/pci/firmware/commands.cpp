// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/pci/firmware/commands.h"

#include <fmt/format.h>

namespace mana::sim::pci {

void Commands::execute(Call& call) const {
  const MessageDescriptor& request = call.header.request;
  const auto found = entries_.find(request.code);
  const std::string_view name = found == entries_.end() ? "UNKNOWN" : found->second.name;
  if (found == entries_.end()) {
    call.status = StatusCode::kUnsupported;  // drivers probe for optional commands
  } else {
    try {
      found->second.handle(call);
    } catch (const Refusal& refusal) {
      call.status = refusal.code;
      log_.note(fmt::format("refused {}: {}", name, refusal.reason));
    }
  }
  if (log_.is_tracing()) {
    log_.trace(fmt::format("command {} code={:#x} version={} bytes={} status={:#x}", name,
                           request.code, request.version, request.size_bytes,
                           uint32_t(call.status)));
  }
}

void Commands::copy(std::span<const std::byte> from, std::span<std::byte> to) {
  std::copy_n(from.begin(), std::min(from.size(), to.size()), to.begin());
}

}  // namespace mana::sim::pci
