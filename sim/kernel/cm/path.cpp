// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What an identifier knows about its path, in the forms that librdmacm asks for.
#include <endian.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "sim/kernel/cm/manager.h"

namespace mana::sim::kernel {
namespace {

// Linux assumes this packet lifetime on RoCE, and adds the adapter's ACK delay to twice that.
constexpr uint8_t kPacketLifetime = 16;
constexpr uint8_t kAckTimeout = 18;
constexpr uint8_t kSelectExactly = 2;

void add_init_attributes(const CmId& id, ib_uverbs_qp_attr& attributes) {
  attributes.port_num = id.device_port;
  attributes.qp_attr_mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT;
  if (id.is_datagram()) {
    attributes.qp_attr_mask |= IBV_QP_QKEY;
    attributes.qkey = ConnectionManager::kDatagramQkey;
    return;
  }
  attributes.qp_attr_mask |= IBV_QP_ACCESS_FLAGS;
  if (id.has_connection()) attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  if (id.connection.responder_resources) {
    attributes.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
  }
}

void add_receive_attributes(const CmId& id, ib_uverbs_qp_attr& attributes) {
  attributes.qp_attr_mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  attributes.path_mtu = Port::kActiveMtu;
  attributes.dest_qp_num = id.connection.remote_qp_number;
  attributes.rq_psn = id.connection.receive_psn;
  if (id.qp_type != IBV_QPT_RC) return;
  attributes.qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  attributes.max_dest_rd_atomic = id.connection.responder_resources;
}

void add_send_attributes(const CmId& id, ib_uverbs_qp_attr& attributes) {
  attributes.qp_attr_mask |= IBV_QP_SQ_PSN;
  attributes.sq_psn = id.connection.send_psn;
  if (id.qp_type != IBV_QPT_RC) return;
  attributes.qp_attr_mask |=
      IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  attributes.timeout = id.ack_timeout.value_or(kAckTimeout);
  attributes.retry_cnt = id.connection.retry_count;
  attributes.rnr_retry = id.connection.rnr_retry_count;
  attributes.max_rd_atomic = id.connection.initiator_depth;
}

template <class Sockaddr>
__kernel_sockaddr_storage stored(const Sockaddr& address) {
  return parse_prefix<__kernel_sockaddr_storage>(bytes_of(address));
}

GidSockaddr gid_sockaddr_of(const CmId& id, const Endpoint& endpoint) {
  return {.pkey = Port::kPkey,
          .gid = id.device_port ? endpoint.address : IpAddress{},
          .service_id = htobe64(uint64_t{id.port_space} << 16 | endpoint.port)};
}

// A path record keeps a selector above each of these values.
uint8_t exactly(uint8_t value) {
  return kSelectExactly << 6 | value;
}

}  // namespace

ib_uverbs_qp_attr ConnectionManager::qp_attributes(const CmId& id, uint32_t qp_state) const {
  if (!id.device_port || qp_state > IBV_QPS_ERR) refuse(EINVAL, "no device, or no such QP state");
  ib_uverbs_qp_attr attributes{.qp_attr_mask = IBV_QP_STATE, .qp_state = qp_state};
  if (id.is_datagram() || !id.has_connection()) {
    add_init_attributes(id, attributes);
    return attributes;
  }

  const CmState earliest =
      qp_state == IBV_QPS_INIT ? CmState::kRequestSent : CmState::kRequestReceived;
  if (id.state < earliest || id.state > CmState::kEstablished) {
    refuse(EINVAL, "no attributes for QP state {} in state '{}'", qp_state, name_of(id.state));
  }
  if (qp_state == IBV_QPS_INIT) {
    add_init_attributes(id, attributes);
  } else if (qp_state == IBV_QPS_RTR) {
    add_receive_attributes(id, attributes);
    attributes.ah_attr = address_vector(id);
  } else if (qp_state == IBV_QPS_RTS) {
    add_send_attributes(id, attributes);
  } else {
    refuse(EINVAL, "no attributes for QP state {}", qp_state);
  }
  return attributes;
}

ib_uverbs_ah_attr ConnectionManager::address_vector(const CmId& id) const {
  const auto source = machine_.network.locate(id.local.address);
  if (!source) refuse(EINVAL, "the address {} is gone", to_text(id.local.address));
  ib_uverbs_ah_attr vector{.grh = {.sgid_index = source->gid_index,
                                   .hop_limit = Port::kHopLimit,
                                   .traffic_class = id.type_of_service},
                           .is_global = 1,
                           .port_num = static_cast<uint8_t>(id.device_port)};
  std::copy(id.remote.address.begin(), id.remote.address.end(), vector.grh.dgid);
  return vector;
}

rdma_ucm_query_route_resp ConnectionManager::route(const CmId& id) const {
  rdma_ucm_query_route_resp route{.src_addr = id.local.to_sockaddr(),
                                  .dst_addr = id.remote.to_sockaddr()};
  if (!id.device_port) return route;

  const Device& device = machine_.rdma_device();
  route.node_guid = device.guid;
  route.ibdev_index = device.index;
  route.port_num = id.device_port;
  ib_user_path_rec& path = route.ib_route[0];
  std::copy(id.local.address.begin(), id.local.address.end(), path.sgid);
  std::copy(id.remote.address.begin(), id.remote.address.end(), path.dgid);
  path.pkey = Port::kPkey;
  if (!id.has_route()) return route;

  route.num_paths = 1;
  path.reversible = 1;
  path.numb_path = 1;
  path.hop_limit = Port::kHopLimit;
  path.traffic_class = id.type_of_service;
  path.mtu_selector = path.rate_selector = path.packet_life_time_selector = kSelectExactly;
  path.mtu = Port::kActiveMtu;
  path.rate = IBV_RATE_MAX;  // whatever the port has
  // The passive side has only the request's ACK timeout to derive the lifetime from.
  const uint8_t lifetime = id.is_passive ? kAckTimeout - 1 : kPacketLifetime;
  path.packet_life_time = id.ack_timeout ? std::max(*id.ack_timeout - 1, 0) : lifetime;
  return route;
}

rdma_ucm_query_addr_resp ConnectionManager::addresses(const CmId& id) const {
  const rdma_ucm_query_route_resp known = route(id);
  return {.node_guid = known.node_guid,
          .port_num = known.port_num,
          .pkey = known.ib_route[0].pkey,
          .src_size = id.local.sockaddr_bytes(),
          .dst_size = id.remote.sockaddr_bytes(),
          .src_addr = stored(known.src_addr),
          .dst_addr = stored(known.dst_addr),
          .ibdev_index = known.ibdev_index};
}

rdma_ucm_query_addr_resp ConnectionManager::gids(const CmId& id) const {
  rdma_ucm_query_addr_resp response = addresses(id);
  response.src_size = response.dst_size = sizeof(GidSockaddr);
  response.src_addr = stored(gid_sockaddr_of(id, id.local));
  response.dst_addr = stored(gid_sockaddr_of(id, id.remote));
  return response;
}

CmPaths ConnectionManager::paths(const CmId& id) const {
  const rdma_ucm_query_route_resp known = route(id);
  if (!known.num_paths) return {};
  const ib_user_path_rec& path = known.ib_route[0];
  ibv_path_record record{.service_id = gid_sockaddr_of(id, id.remote).service_id,
                         .flowlabel_hoplimit = htobe32(path.hop_limit),
                         .tclass = path.traffic_class,
                         .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1,
                         .pkey = path.pkey,
                         .mtu = exactly(path.mtu),
                         .rate = exactly(path.rate),
                         .packetlifetime = exactly(path.packet_life_time)};
  std::memcpy(record.sgid.raw, path.sgid, sizeof(path.sgid));
  std::memcpy(record.dgid.raw, path.dgid, sizeof(path.dgid));
  return {
      .count = 1,
      .first = {.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
                .path = record}};
}

}  // namespace mana::sim::kernel
