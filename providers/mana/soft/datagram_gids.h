// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The addresses at which a software UD QP may be reached.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>

namespace mana::datagram {

// A copy of the device's GID table, for one thread. It is read anew by age alone, so that a flood
// of datagrams cannot become a flood of commands.
class GidCache {
 public:
  explicit GidCache(ibv_context* context) : context_(context) {}

  bool port_has(uint8_t port, const ibv_gid& gid) {
    refresh();
    return std::any_of(entries_.begin(), entries_.begin() + count_, [&](const auto& entry) {
      return entry.port_num == port && std::memcmp(&entry.gid, &gid, sizeof gid) == 0;
    });
  }

 private:
  static constexpr int64_t kLifetimeNs = 100'000'000;

  void refresh() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    const int64_t now_ns = time.tv_sec * 1'000'000'000 + time.tv_nsec;
    if (now_ns < expiry_ns_) return;
    count_ =
        std::max<ssize_t>(ibv_query_gid_table(context_, entries_.data(), entries_.size(), 0), 0);
    expiry_ns_ = now_ns + kLifetimeNs;
  }

  ibv_context* context_;
  int64_t expiry_ns_ = 0;
  ssize_t count_ = 0;
  std::array<ibv_gid_entry, 256> entries_;
};

}  // namespace mana::datagram
