// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/preload/settings.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <span>

#include "sim/protocol/fabric.h"

namespace mana::sim::host {
namespace {

void copy_variable(const char* name, std::span<char> into) {
  if (const char* value = getenv(name)) snprintf(into.data(), into.size(), "%s", value);
}

[[gnu::constructor]] void load_settings() {
  settings();
}

}  // namespace

const Settings& settings() {
  // The first call is made during start-up, while there is one thread. A sanitizer's runtime may
  // call before libc has an environment.
  static constinit Settings copy{};
  static constinit bool loaded = false;
  if (!loaded && environ) {
    loaded = true;
    copy_variable(kDirectoryVariable, copy.directory);
    copy_variable(kRunVariable, copy.run);
    copy_variable(kRedirectedVariable, copy.redirected);
    copy_variable(kProviderVariable, copy.provider);
  }
  return copy;
}

}  // namespace mana::sim::host
