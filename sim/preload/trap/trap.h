// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Turns stores to a doorbell page into calls. Polling a page would lose stores, so the page is
// mapped without access, and a SIGSEGV handler decodes each store and steps over it.
#pragma once

#include <csignal>
#include <cstddef>
#include <cstdint>

#include "sim/preload/trap/store.h"

namespace mana::sim {

inline constexpr size_t kDoorbellPageBytes = 4096;

// Runs inside the signal handler, on the thread that stored, with all other signals blocked.
using DoorbellSink = void (*)(uintptr_t cookie, uint32_t offset, Store store);
using SigactionFunction = int (*)(int, const struct sigaction*, struct sigaction*);

// Takes over SIGSEGV; later calls do nothing. Faults elsewhere go on to the program's own action.
void install_doorbell_trap(SigactionFunction set_action = ::sigaction);

// `page` must be mapped with PROT_NONE. Returns false if too many pages are watched.
[[nodiscard]] bool watch_doorbell_page(void* page, DoorbellSink sink, uintptr_t cookie);

// Stops watching the pages in a range, and passes the cookie of each to `release`, if given.
void forget_doorbell_pages(void* start, size_t size_bytes, void (*release)(uintptr_t) = nullptr);

// sigaction(SIGSEGV) for the program. Returns false, and does nothing, until the trap is installed.
bool exchange_fault_action(const struct sigaction* action, struct sigaction* previous);

}  // namespace mana::sim
