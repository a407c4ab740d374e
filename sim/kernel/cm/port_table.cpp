// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/cm/port_table.h"

#include <cerrno>

#include "sim/kernel/core/refusal.h"

namespace mana::sim::kernel {

uint16_t PortTable::take(CmId& id, const Endpoint& local) {
  if (local.port) check_conflicts(id, local, id.reuse_address);
  const uint16_t port = local.port ? local.port : pick_free_port(id.port_space);
  holders_[{id.port_space, port}].emplace(id.number, &id);
  id.holds_port = true;
  return port;
}

void PortTable::release(CmId& id) {
  if (!std::exchange(id.holds_port, false)) return;
  const auto holders = holders_.find({id.port_space, id.local.port});
  holders->second.erase(id.number);
  if (holders->second.empty()) holders_.erase(holders);
}

void PortTable::require_sole_holder(const CmId& id) const {
  check_conflicts(id, id.local, false);
}

CmId* PortTable::find_listener(const CmId& client) const {
  const auto holders = holders_.find({client.port_space, client.remote.port});
  if (holders == holders_.end()) return nullptr;
  for (const auto& [number, id] : holders->second) {
    if (id->state != CmState::kListening || id->qp_type != client.qp_type) continue;
    const bool matches = id->local.is_wildcard()
                             ? id->local.family == client.remote.family || !id->serves_one_family()
                             : id->local.address == client.remote.address;
    if (matches) return id;
  }
  return nullptr;
}

uint16_t PortTable::pick_free_port(uint16_t port_space) {
  for (int tried = 0; tried <= kLastFreePort - kFirstFreePort; ++tried) {
    last_picked_ = last_picked_ == kLastFreePort ? kFirstFreePort : last_picked_ + 1;
    if (!holders_.contains({port_space, last_picked_})) return last_picked_;
  }
  refuse(EADDRNOTAVAIL, "every port from {} to {} is taken", kFirstFreePort, kLastFreePort);
}

void PortTable::check_conflicts(const CmId& id, const Endpoint& local, bool reuse) const {
  const auto holders = holders_.find({id.port_space, local.port});
  if (holders == holders_.end()) return;
  const bool one_family = id.family_only.value_or(local.family == AF_INET);
  for (const auto& [number, other] : holders->second) {
    if (other == &id || (reuse && other->reuse_address)) continue;
    if (one_family && other->serves_one_family() && local.family != other->local.family) continue;
    if (local.is_wildcard() || other->local.is_wildcard()) {
      refuse(EADDRNOTAVAIL, "{} overlaps {}", local.to_text(), other->local.to_text());
    }
    if (local.address == other->local.address) refuse(EADDRINUSE, "{} is taken", local.to_text());
  }
}

}  // namespace mana::sim::kernel
