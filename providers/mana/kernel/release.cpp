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

constexpr int kNotLoaded = 0;
constexpr int kUnknown = -1;

// libibverbs has no call for its version, but its file is libibverbs.so.1.MINOR.RELEASE.PATCH.
// Tools that bundle libraries put a hash before the ".so".
int release_of(dl_phdr_info* object, size_t, void*) {
  constexpr char kPrefix[] = "libibverbs";
  if (std::strncmp(file_name_of(object->dlpi_name), kPrefix, sizeof kPrefix - 1) != 0) {
    return kNotLoaded;
  }
  char path[PATH_MAX];
  int release = 0;
  if (realpath(object->dlpi_name, path)) {
    std::sscanf(file_name_of(path), "%*[^.].so.1.%*4d.%4d", &release);
  }
  return release > 0 ? release : kUnknown;
}

}  // namespace

bool fits_libibverbs() {
  // A static program has no such file, and its linker has matched the two already.
  const int release = dl_iterate_phdr(release_of, nullptr);
  if (release == kNotLoaded || release == RDMA_CORE_RELEASE) return true;
  if (release == kUnknown) {
    std::fprintf(stderr,
                 "libmana: this provider was built for rdma-core %d, and cannot tell which release "
                 "libibverbs is. Make libibverbs.so.1 a link to a file with its full version.\n",
                 RDMA_CORE_RELEASE);
  } else {
    std::fprintf(stderr,
                 "libmana: this provider was built for rdma-core %d, but libibverbs is release %d. "
                 "Install or build libmana for that release.\n",
                 RDMA_CORE_RELEASE, release);
  }
  return false;
}

}  // namespace mana::kernel
