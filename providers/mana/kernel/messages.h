// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Buffers for the ibv_cmd_* functions: room for what libibverbs and the kernel's core exchange,
// followed by mana_ib's own part.
#pragma once

#include <rdma/ib_user_verbs.h>

#include <cstddef>
#include <type_traits>

namespace mana::kernel {

struct NoPayload {};

template <size_t CoreBytes, class Payload>
struct alignas(8) Message {
  static_assert(CoreBytes % alignof(Payload) == 0);

  // For a payload of which the kernel is to see only the start.
  static constexpr size_t bytes_with(size_t payload_bytes) { return CoreBytes + payload_bytes; }
  static constexpr size_t kBytes = bytes_with(std::is_empty_v<Payload> ? 0 : sizeof(Payload));

  std::byte core[CoreBytes]{};
  Payload payload{};
};

template <class Core, class Payload = NoPayload>
using Command = Message<sizeof(ib_uverbs_cmd_hdr) + sizeof(Core), Payload>;

template <class Core, class Payload = NoPayload>
using ExtendedCommand =
    Message<sizeof(ib_uverbs_cmd_hdr) + sizeof(ib_uverbs_ex_cmd_hdr) + sizeof(Core), Payload>;

template <class Core, class Payload = NoPayload>
using Response = Message<sizeof(Core), Payload>;

}  // namespace mana::kernel
