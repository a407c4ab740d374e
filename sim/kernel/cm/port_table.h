// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Which identifiers hold which port numbers, in each of rdma_cm's port spaces.
#pragma once

#include <map>
#include <utility>

#include "sim/kernel/cm/id.h"

namespace mana::sim::kernel {

class PortTable {
 public:
  // Returns the port taken, which is a free one if `local` names none. Refuses a conflict.
  uint16_t take(CmId& id, const Endpoint& local);
  void release(CmId& id);
  // Addresses may be reused until somebody listens on them.
  void require_sole_holder(const CmId& id) const;

  CmId* find_listener(const CmId& client) const;

 private:
  using Key = std::pair<uint16_t, uint16_t>;  // port space and port

  // Linux's default ip_local_port_range.
  static constexpr uint16_t kFirstFreePort = 32768;
  static constexpr uint16_t kLastFreePort = 60999;

  uint16_t pick_free_port(uint16_t port_space);
  void check_conflicts(const CmId& id, const Endpoint& local, bool reuse) const;

  std::map<Key, std::map<uint32_t, CmId*>> holders_;
  uint16_t last_picked_ = kLastFreePort;
};

}  // namespace mana::sim::kernel
