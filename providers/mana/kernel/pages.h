// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <cstddef>
#include <span>

namespace mana::kernel {

size_t round_up_to_pages(size_t bytes);

// Memory for the adapter: zeroed, page-aligned, and kept from a child of fork() where libibverbs
// has been told that the kernel needs that.
class Pages {
 public:
  Pages() = default;
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  // Once only. Gives 0 or an errno.
  int allocate(size_t size_bytes);
  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

// The context's doorbell page.
class DoorbellMapping {
 public:
  DoorbellMapping() = default;
  DoorbellMapping(const DoorbellMapping&) = delete;
  DoorbellMapping& operator=(const DoorbellMapping&) = delete;
  ~DoorbellMapping();

  int map(int cmd_fd);
  void* page() const { return page_; }

 private:
  void* page_ = nullptr;
};

}  // namespace mana::kernel
