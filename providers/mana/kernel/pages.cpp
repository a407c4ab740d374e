// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/kernel/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "gdma/doorbell.h"
#include "providers/mana/kernel/driver.h"

namespace mana::kernel {

size_t round_up_to_pages(size_t bytes) {
  const auto mask = size_t(getpagesize()) - 1;
  return (bytes + mask) & ~mask;
}

int Pages::allocate(size_t size_bytes) {
  size_bytes = round_up_to_pages(size_bytes);
  void* start =
      mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return errno;
  if (ibv_dontfork_range(start, size_bytes) != 0) {
    munmap(start, size_bytes);
    return ENOMEM;
  }
  bytes_ = {static_cast<std::byte*>(start), size_bytes};
  return 0;
}

Pages::~Pages() {
  if (bytes_.empty()) return;
  ibv_dofork_range(bytes_.data(), bytes_.size());
  munmap(bytes_.data(), bytes_.size());
}

int DoorbellMapping::map(int cmd_fd) {
  void* page = mmap(nullptr, gdma::doorbell::kPageBytes, PROT_WRITE, MAP_SHARED, cmd_fd, 0);
  if (page == MAP_FAILED) return errno;
  page_ = page;
  return 0;
}

DoorbellMapping::~DoorbellMapping() {
  if (page_) munmap(page_, gdma::doorbell::kPageBytes);
}

}  // namespace mana::kernel
