// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/cm/manager.h"

#include <cerrno>

namespace mana::sim::kernel {

CmId& ConnectionManager::create(int pid, uint16_t port_space, uint8_t qp_type) {
  if (ids_.size() >= kMaxIds) refuse(ENOMEM, "{} identifiers exist already", kMaxIds);
  while (ids_.contains(next_number_)) ++next_number_;
  const uint32_t number = next_number_++;
  return ids_.emplace(number, CmId{number, pid, port_space, qp_type}).first->second;
}

void ConnectionManager::destroy(CmId& id) {
  abandon(id);
  if (id.channel) {
    // A request that nobody has seen goes with its listener.
    for (const CmEvent& event : id.channel->events.withdraw(&id)) {
      if (event.request) destroy(*event.request);
    }
    id.channel->ids.erase(id.number);
  }
  ports_.release(id);
  early_requests_.erase(id.number);
  ids_.erase(uint32_t{id.number});
}

void ConnectionManager::move_to(CmChannel& channel, CmId& id) {
  if (id.channel) {
    id.channel->ids.erase(id.number);
    for (const CmEvent& event : id.channel->events.withdraw(&id)) {
      if (!channel.events.push(&id, event) && event.request) destroy(*event.request);
    }
  }
  id.channel = &channel;
  channel.ids.emplace(id.number, &id);
}

void ConnectionManager::bind(CmId& id, const Endpoint& local) {
  constexpr uint16_t kFirstUnprivilegedPort = 1024;
  require_state(id, CmState::kIdle);
  uint32_t device_port = 0;
  if (!local.is_wildcard()) {
    const auto location = machine_.network.locate(local.address);
    if (!location) refuse(EADDRNOTAVAIL, "no port has the address {}", to_text(local.address));
    if (machine_.removed) refuse(ENODEV, "the device was removed");
    device_port = location->port->number;
  }
  if (local.port && local.port < kFirstUnprivilegedPort && machine_.options.unprivileged) {
    refuse(EACCES, "port {} needs CAP_NET_BIND_SERVICE", local.port);
  }
  const uint16_t port = ports_.take(id, local);
  id.local = local;
  id.local.port = port;
  id.device_port = device_port;
  id.state = CmState::kBound;
}

// There is no backlog: Linux leaves a request that exceeds it to be sent again, which comes to the
// same as letting it wait.
void ConnectionManager::listen(CmId& id) {
  if (id.state == CmState::kIdle) bind(id, {.family = AF_INET, .address = kIpv4Any});
  require_state(id, CmState::kBound);
  ports_.require_sole_holder(id);
  id.reuse_address = false;
  id.state = CmState::kListening;
  deliver_early_requests();
}

void ConnectionManager::resolve_address(CmId& id, const std::optional<Endpoint>& local,
                                        Endpoint remote) {
  if (remote.family == AF_IB) refuse(EAFNOSUPPORT, "AF_IB addresses are not modelled");
  const Endpoint wildcard{remote.family, remote.family == AF_INET ? kIpv4Any : IpAddress{}};
  if (id.state == CmState::kIdle) bind(id, local.value_or(wildcard));
  require_state(id, CmState::kBound);
  if (id.local.family != remote.family) refuse(EINVAL, "the two addresses differ in family");

  if (remote.is_wildcard()) {
    const IpAddress& loopback = remote.family == AF_INET ? kIpv4Loopback : kIpv6Loopback;
    remote.address = id.local.is_wildcard() ? loopback : id.local.address;
  }
  if (machine_.removed) return post(id, CmEventType::kAddrError, -ENODEV);
  // Nothing lies beyond this host, so no neighbour answers for any other address.
  const auto location = machine_.network.locate(remote.address);
  if (!location) return post(id, CmEventType::kAddrError, -ETIMEDOUT);

  if (id.local.is_wildcard()) {
    id.local.address = remote.address;
    id.local.scope = remote.scope;
    id.device_port = location->port->number;
  }
  id.remote = remote;
  id.state = CmState::kAddrResolved;
  post(id, CmEventType::kAddrResolved);
}

void ConnectionManager::resolve_route(CmId& id) {
  require_state(id, CmState::kAddrResolved);
  id.state = CmState::kRouteResolved;
  post(id, CmEventType::kRouteResolved);
}

// To another interface, as when a bond fails over.
void ConnectionManager::address_moved(const IpAddress& address) {
  for (auto& [number, id] : ids_) {
    if (id.local.address == address && id.state != CmState::kDeviceRemoved) {
      post(id, CmEventType::kAddrChange);
    }
  }
}

// A listener on the wildcard address belongs to no device, and hears nothing.
void ConnectionManager::remove_device() {
  early_requests_.clear();
  for (auto& [number, id] : ids_) {
    if (!id.device_port) continue;
    id.peer = nullptr;
    id.state = CmState::kDeviceRemoved;
    ports_.release(id);
    post(id, CmEventType::kDeviceRemoval);
  }
}

std::vector<CmIdStatus> ConnectionManager::status() const {
  std::vector<CmIdStatus> all;
  all.reserve(ids_.size());
  for (const auto& [number, id] : ids_) {
    all.push_back(
        {id.pid, std::string(name_of(id.state)), id.local.to_text(), id.remote.to_text()});
  }
  return all;
}

void ConnectionManager::require_state(const CmId& id, CmState state) {
  if (id.state != state) {
    refuse(EINVAL, "identifier {} is in state '{}', not '{}'", id.number, name_of(id.state),
           name_of(state));
  }
}

// Without a uid the library could not tell whose event it is. It learns of the loss when its
// accept fails.
void ConnectionManager::post(CmId& id, CmEventType type, int status, rdma_ucm_event_resp details) {
  if (!id.channel || !id.uid) return;
  details.id = id.number;
  details.event = static_cast<uint32_t>(type);
  details.status = status;
  id.channel->events.push(&id, {details});
}

}  // namespace mana::sim::kernel
