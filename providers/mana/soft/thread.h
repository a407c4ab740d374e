// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The provider's one thread, which sleeps until a watched descriptor is ready. It starts with the
// first watch and ends with the last, and it blocks all signals. A forked child inherits neither
// the thread nor any watch, and fork() waits until no callback is running.
#pragma once

#include <sys/epoll.h>

#include <cstdint>

namespace mana::soft {

// Runs on the thread, one at a time, and now and then without cause. It must not sleep, and must
// call neither watch() nor unwatch().
using Callback = void (*)(void* owner);

// Gives 0 or an errno. `events` are epoll's, so by default the callback is repeated for as long as
// `fd` is readable, in turn with the other descriptors.
int watch(int fd, Callback callback, void* owner, uint32_t events = EPOLLIN);

// Must precede close(fd). Returns once the callback is no longer running, so the caller must hold
// no lock that the callback takes. Harmless for a descriptor that is not watched, and for -1.
void unwatch(int fd);

}  // namespace mana::soft
