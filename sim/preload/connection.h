// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// This process's connection to the daemon, made on first use and anew after fork().
#pragma once

#include "sim/protocol/calls.h"

namespace mana::sim::host {

struct Answer : Reply {
  int descriptor = kNoDescriptor;  // the caller's to close; close-on-exec
};

// Behaves as a system call that does not sleep: neither signals nor cancellation interrupt it, and
// errno is kept. Without a daemon the error is EIO, as for a device that is gone.
Answer call_daemon(Request request);

bool has_called_daemon();

}  // namespace mana::sim::host
