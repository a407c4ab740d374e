// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The models serve one thread, and a seed must repeat its run. So a thread of the provider's stays
// parked in epoll_wait(), and runs only while the test's own thread waits for it.
#pragma once

namespace mana::test::lockstep {

// Lets the thread run until it would sleep, with the caller's machine. Gives whether it had work.
bool run_providers_thread();

// For every descriptor that the machine's thread closes.
void forget(int descriptor);

}  // namespace mana::test::lockstep
