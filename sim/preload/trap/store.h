// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <ucontext.h>

#include <cstdint>
#include <optional>

namespace mana::sim {

struct Store {
  uint64_t value;  // the first eight bytes
  uint32_t size_bytes;
};

// If the interrupted instruction is a plain store, says what it stores and steps the context over
// it. Async-signal-safe.
std::optional<Store> step_over_store(ucontext_t& context);

}  // namespace mana::sim
