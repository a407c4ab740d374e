// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/kernel/log.h"

#include <cerrno>
#include <cstdarg>
#include <cstdio>

#include "providers/mana/kernel/libibverbs.h"

namespace mana::kernel {

int refuse(ibv_context* context, int error, const char* format, ...) {
  if (!verbs_log) return error;
  constexpr uint32_t kErrorLevel = 1;
  char reason[256];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(reason, sizeof reason, format, arguments);
  va_end(arguments);
  errno = error;
  verbs_log(verbs_context_of(*context), kErrorLevel, "%s: %s: %m\n", context->device->name, reason);
  return error;
}

int checked(ibv_context* context, int error, const char* action) {
  if (error == 0) return 0;
  // The kernel reports everything that the firmware refuses as EPROTO.
  return refuse(context, error == EPROTONOSUPPORT ? EOPNOTSUPP : error, "%s could not %s",
                error == EPROTO ? "the firmware" : "the system", action);
}

}  // namespace mana::kernel
