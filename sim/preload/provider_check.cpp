// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/preload/provider_check.h"

#include <link.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <string_view>

#include "sim/preload/settings.h"

namespace mana::sim::host {
namespace {

// The provider that was loaded first is the one that gets the device.
const char* first_loaded_provider() {
  const char* path = nullptr;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* found) {
        const std::string_view name = basename(object->dlpi_name);
        if (!name.starts_with("libmana.so") && !name.starts_with("libmana-rdmav")) return 0;
        *static_cast<const char**>(found) = object->dlpi_name;
        return 1;
      },
      &path);
  return path;
}

bool is_same_file(const char* first_path, const char* second_path) {
  struct stat first {};
  struct stat second {};
  return syscall(SYS_stat, first_path, &first) == 0 &&
         syscall(SYS_stat, second_path, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

}  // namespace

bool is_wrong_provider_loaded() {
  const char* wanted = settings().provider.data();
  const char* loaded = *wanted ? first_loaded_provider() : nullptr;
  if (!loaded || is_same_file(loaded, wanted)) return false;
  dprintf(STDERR_FILENO,
          "mana-sim: this program loaded %s instead of %s, so it may not open the device. Put the "
          "latter in LD_PRELOAD, or choose --provider system.\n",
          loaded, wanted);
  return true;
}

}  // namespace mana::sim::host
