// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The connection manager: addresses, and the handshakes between identifiers.
//
// Both ends of every connection are in this kernel, so a message is a function call and nothing
// waits for a timer but a request that finds no listener. Where Linux would give up after its
// retries, the event comes at once.
#pragma once

#include <infiniband/sa.h>

#include <map>
#include <span>

#include "sim/kernel/cm/id.h"
#include "sim/kernel/cm/port_table.h"
#include "sim/kernel/core/machine.h"

namespace mana::sim::kernel {

// rdma_ucm_query_path_resp with room for one path, which is all that RoCE has.
struct CmPaths {
  uint32_t count;
  uint32_t reserved;
  ibv_path_data first;
};

class ConnectionManager {
 public:
  static constexpr uint32_t kDatagramQkey = 0x0123'4567;
  static constexpr uint8_t kRejectConsumer = 28;

  explicit ConnectionManager(const Machine& machine) : machine_(machine) {}

  // manager.cpp
  CmId& create(int pid, uint16_t port_space, uint8_t qp_type);
  void destroy(CmId& id);
  void move_to(CmChannel& channel, CmId& id);
  void bind(CmId& id, const Endpoint& local);
  void listen(CmId& id);
  void resolve_address(CmId& id, const std::optional<Endpoint>& local, Endpoint remote);
  void resolve_route(CmId& id);
  void address_moved(const IpAddress& address);
  void remove_device();
  std::vector<CmIdStatus> status() const;
  const std::map<uint32_t, CmId>& ids() const { return ids_; }

  // handshake.cpp
  void connect(CmId& id, const rdma_ucm_conn_param& offer, const rdma_ucm_ece& ece);
  void accept(CmId& id, uint64_t uid, const rdma_ucm_conn_param& offer, const rdma_ucm_ece& ece);
  void confirm(CmId& id);
  void notify_established(CmId& id);
  void reject(CmId& id, uint8_t reason, std::span<const uint8_t> private_data);
  void disconnect(CmId& id);
  bool has_early_requests() const { return !early_requests_.empty(); }
  void age_early_requests();

  // path.cpp
  ib_uverbs_qp_attr qp_attributes(const CmId& id, uint32_t qp_state) const;
  rdma_ucm_query_route_resp route(const CmId& id) const;
  rdma_ucm_query_addr_resp addresses(const CmId& id) const;
  rdma_ucm_query_addr_resp gids(const CmId& id) const;
  CmPaths paths(const CmId& id) const;

 private:
  static constexpr size_t kMaxIds = 1 << 17;

  // A request that waits for a listener. Its identifier stays in kRouteResolved.
  struct EarlyRequest {
    rdma_ucm_conn_param offer;
    rdma_ucm_ece ece;
    bool is_old = false;
  };

  static void require_state(const CmId& id, CmState state);
  static void post(CmId& id, CmEventType type, int status = 0, rdma_ucm_event_resp details = {});
  // Tells the peer what the loss of this identifier means to it.
  void abandon(CmId& id);
  bool is_linked(const CmId& id) const;
  void deliver_early_requests();
  static void turn_away(CmId& id);
  CmId& receive_request(CmId& listener, CmId& client);
  uint32_t next_psn();
  ib_uverbs_ah_attr address_vector(const CmId& id) const;

  const Machine& machine_;
  std::map<uint32_t, CmId> ids_;
  std::map<uint32_t, EarlyRequest> early_requests_;  // by identifier
  PortTable ports_;
  uint32_t next_number_ = 0;
  uint32_t last_psn_ = 0;
};

}  // namespace mana::sim::kernel
