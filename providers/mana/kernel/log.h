// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <infiniband/verbs.h>

namespace mana::kernel {

// Gives the reason for a refusal to libibverbs' log (VERBS_LOG_LEVEL), and returns `error`.
[[gnu::format(printf, 3, 4), gnu::cold]] int refuse(ibv_context* context, int error,
                                                    const char* format, ...);

// For the result of a command: logs a failure, and words "no such command" as EOPNOTSUPP.
int checked(ibv_context* context, int error, const char* action);

}  // namespace mana::kernel
