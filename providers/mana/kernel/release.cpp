// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/kernel/release.h"

#include <link.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace mana::kernel {
namespace {

const char* file_name_of(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash ? slash + 1 : path;
}

// libibverbs has no call for its version, but its file is libibverbs.so.1.MINOR.RELEASE.PATCH.
int release_of(dl_phdr_info* object, size_t, void*) {
  constexpr char kPrefix[] = "libibverbs.so";
  char path[PATH_MAX];
  int release = 0;
  if (std::strncmp(file_name_of(object->dlpi_name), kPrefix, sizeof kPrefix - 1) == 0 &&
      realpath(object->dlpi_name, path)) {
    std::sscanf(file_name_of(path), "libibverbs.so.1.%*4d.%4d", &release);
  }
  return release;
}

}  // namespace

bool fits_libibverbs() {
  // A static program has no such file, and its linker has matched the two already.
  const int release = dl_iterate_phdr(release_of, nullptr);
  if (release == 0 || release == RDMA_CORE_RELEASE) return true;
  std::fprintf(stderr,
               "libmana: this provider was built for rdma-core %d, but libibverbs is release %d. "
               "Install or build libmana for that release.\n",
               RDMA_CORE_RELEASE, release);
  return false;
}

}  // namespace mana::kernel
