// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The messages of InfiniBand's CM: request, reply, ready to use, reject and disconnect, and for
// datagram identifiers the lookup of a QP number.
#include <algorithm>
#include <cerrno>
#include <utility>

#include "sim/kernel/cm/manager.h"

namespace mana::sim::kernel {
namespace {

// Room for the application's data in each message. The receiver always gets all of it.
constexpr uint8_t kRequestDataBytes = 56;
constexpr uint8_t kReplyDataBytes = 196;
constexpr uint8_t kRejectDataBytes = 148;
constexpr uint8_t kLookupRequestDataBytes = 180;
constexpr uint8_t kLookupReplyDataBytes = 136;

constexpr uint8_t kRejectTimeout = 4;
constexpr uint8_t kRejectNoListener = 8;
constexpr uint8_t kLookupNoListener = 1;
constexpr uint8_t kLookupRejected = 2;

constexpr uint8_t kMaxRetries = 7;
constexpr uint32_t kLow24Bits = 0xff'ffff;

template <class Parameters>
void put_private_data(Parameters& into, std::span<const uint8_t> data, uint8_t room_bytes) {
  if (data.size() > room_bytes) {
    refuse(EINVAL, "{} bytes of private data exceed {}", data.size(), room_bytes);
  }
  std::copy(data.begin(), data.end(), into.private_data);
  into.private_data_len = room_bytes;
}

std::span<const uint8_t> private_data_of(const rdma_ucm_conn_param& offer) {
  return {offer.private_data, offer.private_data_len};
}

// The offer as its receiver sees it: one end's READs draw on the other's responder resources.
rdma_ucm_event_resp mirror(const rdma_ucm_conn_param& offer, const rdma_ucm_ece& ece,
                           uint8_t room_bytes) {
  rdma_ucm_event_resp event{.ece = ece};
  rdma_ucm_conn_param& seen = event.param.conn;
  put_private_data(seen, private_data_of(offer), room_bytes);
  seen.qp_num = offer.qp_num & kLow24Bits;
  seen.srq = offer.srq;
  seen.responder_resources = offer.initiator_depth;
  seen.initiator_depth = offer.responder_resources;
  seen.flow_control = offer.flow_control;
  seen.rnr_retry_count = std::min(offer.rnr_retry_count, kMaxRetries);
  return event;
}

rdma_ucm_event_resp lookup_message(std::span<const uint8_t> data, uint8_t room_bytes) {
  rdma_ucm_event_resp event{.param = {.ud = {}}};
  put_private_data(event.param.ud, data, room_bytes);
  return event;
}

void learn_from(const rdma_ucm_conn_param& seen, const CmId& sender, CmId& receiver) {
  CmConnection& connection = receiver.connection;
  connection.remote_qp_number = seen.qp_num;
  connection.send_psn = sender.connection.receive_psn;
  connection.responder_resources = seen.responder_resources;
  connection.initiator_depth = seen.initiator_depth;
  connection.rnr_retry_count = seen.rnr_retry_count;
}

// Ends the exchange at both ends, and returns the other one.
CmId& part(CmId& id) {
  CmId& peer = *std::exchange(id.peer, nullptr);
  peer.peer = nullptr;
  id.state = peer.state = CmState::kEnded;
  return peer;
}

}  // namespace

void ConnectionManager::connect(CmId& id, const rdma_ucm_conn_param& offer,
                                const rdma_ucm_ece& ece) {
  require_state(id, CmState::kRouteResolved);
  if (early_requests_.contains(id.number)) refuse(EINVAL, "a request is already under way");
  rdma_ucm_event_resp event = id.is_datagram()
                                  ? lookup_message(private_data_of(offer), kLookupRequestDataBytes)
                                  : mirror(offer, ece, kRequestDataBytes);
  if (!is_linked(id)) {
    id.state = CmState::kEnded;
    return post(id, CmEventType::kUnreachable, -ETIMEDOUT);
  }
  CmId* listener = ports_.find_listener(id);
  if (!listener) {
    if (!machine_.options.keeps_early_requests) return turn_away(id);
    early_requests_.emplace(id.number, EarlyRequest{offer, ece});
    return;
  }

  CmId& server = receive_request(*listener, id);
  if (!id.is_datagram()) {
    const uint8_t retry_count = std::min(offer.retry_count, kMaxRetries);
    event.param.conn.retry_count = retry_count;
    id.connection = {.receive_psn = next_psn(),
                     .responder_resources = offer.responder_resources,
                     .retry_count = retry_count};
    server.connection = {.receive_psn = next_psn(), .retry_count = retry_count};
    learn_from(event.param.conn, id, server);
  }
  event.id = server.number;
  event.event = static_cast<uint32_t>(CmEventType::kConnectRequest);
  if (!listener->channel->events.push(listener, {event, &server})) destroy(server);
}

void ConnectionManager::deliver_early_requests() {
  for (auto next = early_requests_.begin(); next != early_requests_.end();) {
    CmId& id = ids_.at(next->first);
    const auto request = next++;
    if (!ports_.find_listener(id)) continue;
    const auto taken = early_requests_.extract(request);
    connect(id, taken.mapped().offer, taken.mapped().ece);
  }
}

void ConnectionManager::age_early_requests() {
  for (auto next = early_requests_.begin(); next != early_requests_.end();) {
    const auto request = next++;
    if (!std::exchange(request->second.is_old, true)) continue;
    turn_away(ids_.at(request->first));
    early_requests_.erase(request);
  }
}

void ConnectionManager::turn_away(CmId& id) {
  id.state = CmState::kEnded;
  if (id.is_datagram()) return post(id, CmEventType::kUnreachable, kLookupNoListener);
  rdma_ucm_event_resp event{};
  put_private_data(event.param.conn, {}, kRejectDataBytes);
  post(id, CmEventType::kRejected, kRejectNoListener, event);
}

CmId& ConnectionManager::receive_request(CmId& listener, CmId& client) {
  CmId& server = create(listener.pid, listener.port_space, listener.qp_type);
  server.local = client.remote;
  server.remote = client.local;
  if (const auto location = machine_.network.locate(server.local.address)) {
    server.device_port = location->port->number;
  }
  server.type_of_service = client.type_of_service;
  server.is_passive = true;
  server.state = CmState::kRequestReceived;
  server.peer = &client;
  client.state = CmState::kRequestSent;
  client.peer = &server;
  return server;
}

void ConnectionManager::accept(CmId& id, uint64_t uid, const rdma_ucm_conn_param& offer,
                               const rdma_ucm_ece& ece) {
  require_state(id, CmState::kRequestReceived);
  CmId& client = *id.peer;
  if (id.is_datagram()) {
    auto event = lookup_message(private_data_of(offer), kLookupReplyDataBytes);
    event.param.ud.qp_num = offer.qp_num & kLow24Bits;
    event.param.ud.qkey = kDatagramQkey;
    event.param.ud.ah_attr = address_vector(client);
    id.uid = uid;
    return post(part(id), CmEventType::kEstablished, 0, event);
  }

  const rdma_ucm_event_resp event = mirror(offer, ece, kReplyDataBytes);
  id.uid = uid;
  id.connection.responder_resources = offer.responder_resources;
  id.connection.initiator_depth = offer.initiator_depth;
  id.state = CmState::kReplySent;
  learn_from(event.param.conn, id, client);
  client.state = CmState::kReplyReceived;
  post(client, CmEventType::kConnectResponse, 0, event);
}

void ConnectionManager::confirm(CmId& id) {
  require_state(id, CmState::kReplyReceived);
  id.state = CmState::kEstablished;
  if (id.peer->state == CmState::kReplySent) notify_established(*id.peer);
}

void ConnectionManager::notify_established(CmId& id) {
  if (id.state == CmState::kEstablished) refuse(EISCONN, "already established");
  require_state(id, CmState::kReplySent);
  id.state = CmState::kEstablished;
  post(id, CmEventType::kEstablished);
}

void ConnectionManager::reject(CmId& id, uint8_t reason, std::span<const uint8_t> private_data) {
  if (id.is_datagram()) {
    require_state(id, CmState::kRequestReceived);
    const auto event = lookup_message(private_data, kLookupReplyDataBytes);
    return post(part(id), CmEventType::kUnreachable, kLookupRejected, event);
  }
  if (id.state < CmState::kRequestSent || id.state > CmState::kReplyReceived) {
    refuse(EINVAL, "nothing to reject in state '{}'", name_of(id.state));
  }
  rdma_ucm_event_resp event{};
  put_private_data(event.param.conn, private_data, kRejectDataBytes);
  post(part(id), CmEventType::kRejected, reason, event);
}

// The first to disconnect does not wait for an answer, which a peer need never give. Time-wait
// ends once both have done their part.
void ConnectionManager::disconnect(CmId& id) {
  if (!id.has_connection()) refuse(EINVAL, "identifier {} never connected", id.number);
  if (id.state == CmState::kEstablished) {
    id.state = CmState::kDisconnected;
    id.peer->state = CmState::kDisconnectReceived;
    post(*id.peer, CmEventType::kDisconnected);
    post(id, CmEventType::kDisconnected);
  } else if (id.state == CmState::kDisconnectReceived) {
    if (id.peer) post(part(id), CmEventType::kTimewaitExit);
    id.state = CmState::kEnded;
    post(id, CmEventType::kTimewaitExit);
  }
}

void ConnectionManager::abandon(CmId& id) {
  if (!id.peer) return;
  if (id.state >= CmState::kEstablished) {
    disconnect(id);
    if (id.peer) id.peer->peer = nullptr;
  } else if (id.state != CmState::kRequestSent) {
    reject(id, kRejectConsumer, {});
  } else if (id.is_datagram()) {
    part(id);
  } else {
    reject(id, kRejectTimeout, {});
  }
}

bool ConnectionManager::is_linked(const CmId& id) const {
  const auto target = machine_.network.locate(id.remote.address);
  return target && target->port->active && machine_.network.port(id.device_port).active;
}

// Linux draws them at random. An odd step visits every value, and the same ones in each run.
uint32_t ConnectionManager::next_psn() {
  constexpr uint32_t kStep = 0x9e'3779;
  last_psn_ = (last_psn_ + kStep) & kLow24Bits;
  return last_psn_;
}

}  // namespace mana::sim::kernel
