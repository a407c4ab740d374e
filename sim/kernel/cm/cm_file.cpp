// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/kernel/cm/cm_file.h"

#include <infiniband/verbs.h>

#include <cstddef>

namespace mana::sim::kernel {

struct CmFile::Command {
  // Structures have grown at their ends, and older libraries stop at `min_bytes`.
  template <class T>
  T request(size_t min_bytes = sizeof(T)) const {
    if (input.size_bytes < min_bytes) refuse(EINVAL, "the command is too short");
    T value{};
    call.read(input.address, writable_bytes_of(value).first(std::min(sizeof(T), input.size_bytes)));
    return value;
  }

  template <class T>
  void respond(uint64_t address, const T& response, size_t min_bytes = sizeof(T)) const {
    if (output_bytes < min_bytes) refuse(ENOSPC, "the response does not fit");
    call.write(address, bytes_of(response).first(std::min(sizeof(T), output_bytes)));
  }

  Call& call;
  UserRange input;
  size_t output_bytes;
};

struct CmFile::Handler {
  uint32_t code;
  std::string_view name;
  void (CmFile::*run)(Command&);
};

// Multicast is left out, which the device lacks.
const CmFile::Handler* CmFile::find_handler(uint32_t code) {
  static constexpr Handler kHandlers[] = {
      {RDMA_USER_CM_CMD_GET_EVENT, "cm_get_event", &CmFile::get_event},
      {RDMA_USER_CM_CMD_CREATE_ID, "cm_create_id", &CmFile::create_id},
      {RDMA_USER_CM_CMD_DESTROY_ID, "cm_destroy_id", &CmFile::destroy_id},
      {RDMA_USER_CM_CMD_MIGRATE_ID, "cm_migrate_id", &CmFile::migrate_id},
      {RDMA_USER_CM_CMD_SET_OPTION, "cm_set_option", &CmFile::set_option},
      {RDMA_USER_CM_CMD_BIND_IP, "cm_bind", &CmFile::bind_ip},
      {RDMA_USER_CM_CMD_BIND, "cm_bind", &CmFile::bind},
      {RDMA_USER_CM_CMD_LISTEN, "cm_listen", &CmFile::listen},
      {RDMA_USER_CM_CMD_RESOLVE_IP, "cm_resolve_address", &CmFile::resolve_ip},
      {RDMA_USER_CM_CMD_RESOLVE_ADDR, "cm_resolve_address", &CmFile::resolve_address},
      {RDMA_USER_CM_CMD_RESOLVE_ROUTE, "cm_resolve_route", &CmFile::resolve_route},
      {RDMA_USER_CM_CMD_QUERY_ROUTE, "cm_query_route", &CmFile::query_route},
      {RDMA_USER_CM_CMD_QUERY, "cm_query", &CmFile::query},
      {RDMA_USER_CM_CMD_INIT_QP_ATTR, "cm_init_qp_attr", &CmFile::init_qp_attr},
      {RDMA_USER_CM_CMD_CONNECT, "cm_connect", &CmFile::connect},
      {RDMA_USER_CM_CMD_ACCEPT, "cm_accept", &CmFile::accept},
      {RDMA_USER_CM_CMD_REJECT, "cm_reject", &CmFile::reject},
      {RDMA_USER_CM_CMD_NOTIFY, "cm_notify", &CmFile::notify},
      {RDMA_USER_CM_CMD_DISCONNECT, "cm_disconnect", &CmFile::disconnect},
  };
  for (const Handler& handler : kHandlers) {
    if (handler.code == code) return &handler;
  }
  return nullptr;
}

void CmFile::write(Call& call, UserRange data) {
  call.trace.name = "cm_unknown";
  if (data.size_bytes < sizeof(rdma_ucm_cmd_hdr)) refuse(EINVAL, "no command header");
  const auto header = call.read<rdma_ucm_cmd_hdr>(data.address);
  if (header.cmd > RDMA_USER_CM_CMD_JOIN_MCAST || sizeof(header) + header.in > data.size_bytes) {
    refuse(EINVAL, "command {} is unknown or cut short", header.cmd);
  }
  const Handler* handler = find_handler(header.cmd);
  if (!handler) refuse(EOPNOTSUPP, "command {} is not modelled", header.cmd);
  call.trace.name = handler->name;
  Command command{call, {data.address + sizeof(header), header.in}, header.out};
  (this->*handler->run)(command);
}

void CmFile::release() {
  while (!channel_.ids.empty()) manager_.destroy(*channel_.ids.begin()->second);
}

CmId& CmFile::own_id(Call& call, uint32_t number) const {
  const auto found = channel_.ids.find(number);
  if (found == channel_.ids.end()) refuse(ENOENT, "this channel has no identifier {}", number);
  call.note("id={}", number);
  return *found->second;
}

CmId& CmFile::live_id(Call& call, uint32_t number) const {
  CmId& id = own_id(call, number);
  if (id.state == CmState::kDeviceRemoved) refuse(ENXIO, "the device was removed");
  return id;
}

void CmFile::create_id(Command& command) {
  const auto request = command.request<rdma_ucm_create_id>();
  uint8_t qp_type = request.qp_type;
  if (request.ps == RDMA_PS_TCP) {
    qp_type = IBV_QPT_RC;
  } else if (request.ps == RDMA_PS_UDP || request.ps == RDMA_PS_IPOIB) {
    qp_type = IBV_QPT_UD;
  } else if (request.ps != RDMA_PS_IB) {
    refuse(EINVAL, "there is no port space {:#x}", request.ps);
  }
  command.respond(request.response, rdma_ucm_create_id_resp{});  // fail before the id exists
  CmId& id = manager_.create(command.call.caller.pid(), request.ps, qp_type);
  id.uid = request.uid;
  manager_.move_to(channel_, id);
  command.call.note("id={}", id.number);
  command.respond(request.response, rdma_ucm_create_id_resp{id.number});
}

void CmFile::destroy_id(Command& command) {
  const auto request = command.request<rdma_ucm_destroy_id>();
  CmId& id = own_id(command.call, request.id);
  command.respond(request.response, rdma_ucm_destroy_id_resp{id.events_reported});
  manager_.destroy(id);
}

void CmFile::migrate_id(Command& command) {
  const auto request = command.request<rdma_ucm_migrate_id>();
  const auto from =
      machine_.files.find<CmFile>(command.call.caller.file_of(static_cast<int>(request.fd)));
  if (!from) refuse(EINVAL, "descriptor {} is no rdma_cm channel", request.fd);
  CmId& id = from->live_id(command.call, request.id);
  command.respond(request.response, rdma_ucm_migrate_resp{id.events_reported});
  manager_.move_to(channel_, id);
}

void CmFile::set_option(Command& command) {
  constexpr uint8_t kMaxAckTimeout = 31;
  const auto request = command.request<rdma_ucm_set_option>();
  CmId& id = live_id(command.call, request.id);
  if (request.level != RDMA_OPTION_ID) refuse(ENOSYS, "no options at level {}", request.level);
  const auto value = [&]<class T>(T) {
    if (request.optlen != sizeof(T)) refuse(EINVAL, "the option takes {} bytes", sizeof(T));
    return command.call.read<T>(request.optval);
  };
  switch (request.optname) {
    case RDMA_OPTION_ID_TOS:
      id.type_of_service = value(uint8_t{});
      return;
    case RDMA_OPTION_ID_REUSEADDR: {
      const bool reuse = value(int{}) != 0;
      if (reuse ? id.state == CmState::kListening : id.state != CmState::kIdle) {
        refuse(EINVAL, "too late to change address reuse");
      }
      id.reuse_address = reuse;
      return;
    }
    case RDMA_OPTION_ID_AFONLY:
      if (id.state > CmState::kBound) refuse(EINVAL, "too late to change the families served");
      id.family_only = value(int{}) != 0;
      return;
    case RDMA_OPTION_ID_ACK_TIMEOUT:
      if (id.qp_type != IBV_QPT_RC) refuse(EINVAL, "only RC has an ACK timeout");
      id.ack_timeout = std::min(value(uint8_t{}), kMaxAckTimeout);
      return;
    default:
      refuse(ENOSYS, "there is no option {}", request.optname);
  }
}

void CmFile::get_event(Command& command) {
  const auto request = command.request<rdma_ucm_get_event>();
  if (channel_.events.empty()) refuse(EAGAIN, "no event waits");
  auto [id, event] = channel_.events.front();
  event.response.uid = id->uid;
  command.respond(request.response, event.response, offsetof(rdma_ucm_event_resp, reserved));
  command.call.note("id={} event={} status={}", event.response.id, event.response.event,
                    static_cast<int>(event.response.status));
  channel_.events.pop();
  ++id->events_reported;
  if (event.request) manager_.move_to(channel_, *event.request);
}

void CmFile::bind_ip(Command& command) {
  const auto request = command.request<rdma_ucm_bind_ip>(offsetof(rdma_ucm_bind_ip, id) + 4);
  CmId& id = live_id(command.call, request.id);
  manager_.bind(id, Endpoint::from(request.addr));
  command.call.note("local={}", id.local.to_text());
}

void CmFile::bind(Command& command) {
  const auto request = command.request<rdma_ucm_bind>();
  if (request.reserved) refuse(EINVAL, "reserved fields are set");
  CmId& id = live_id(command.call, request.id);
  manager_.bind(id, Endpoint::from(request.addr, request.addr_size));
  command.call.note("local={}", id.local.to_text());
}

void CmFile::listen(Command& command) {
  CmId& id = live_id(command.call, command.request<rdma_ucm_listen>().id);
  manager_.listen(id);
  command.call.note("local={}", id.local.to_text());
}

void CmFile::resolve_ip(Command& command) {
  const auto request = command.request<rdma_ucm_resolve_ip>();
  CmId& id = live_id(command.call, request.id);
  std::optional<Endpoint> local;
  if (request.src_addr.sin6_family != AF_UNSPEC) local = Endpoint::from(request.src_addr);
  const Endpoint remote = Endpoint::from(request.dst_addr);
  command.call.note("remote={}", remote.to_text());
  manager_.resolve_address(id, local, remote);
}

void CmFile::resolve_address(Command& command) {
  const auto request = command.request<rdma_ucm_resolve_addr>();
  if (request.reserved) refuse(EINVAL, "reserved fields are set");
  CmId& id = live_id(command.call, request.id);
  std::optional<Endpoint> local;
  if (request.src_size) local = Endpoint::from(request.src_addr, request.src_size);
  const Endpoint remote = Endpoint::from(request.dst_addr, request.dst_size);
  command.call.note("remote={}", remote.to_text());
  manager_.resolve_address(id, local, remote);
}

void CmFile::resolve_route(Command& command) {
  manager_.resolve_route(live_id(command.call, command.request<rdma_ucm_resolve_route>().id));
}

void CmFile::query_route(Command& command) {
  const auto request = command.request<rdma_ucm_query>();
  command.respond(request.response, manager_.route(live_id(command.call, request.id)),
                  offsetof(rdma_ucm_query_route_resp, ibdev_index));
}

void CmFile::query(Command& command) {
  constexpr size_t kOldestAddressBytes = offsetof(rdma_ucm_query_addr_resp, ibdev_index);
  const auto request = command.request<rdma_ucm_query>();
  const CmId& id = live_id(command.call, request.id);
  switch (request.option) {
    case RDMA_USER_CM_QUERY_ADDR:
      return command.respond(request.response, manager_.addresses(id), kOldestAddressBytes);
    case RDMA_USER_CM_QUERY_GID:
      return command.respond(request.response, manager_.gids(id), kOldestAddressBytes);
    case RDMA_USER_CM_QUERY_PATH:
      return command.respond(request.response, manager_.paths(id), offsetof(CmPaths, first));
    default:
      refuse(ENOSYS, "there is no query {}", request.option);
  }
}

void CmFile::init_qp_attr(Command& command) {
  const auto request = command.request<rdma_ucm_init_qp_attr>();
  command.respond(request.response,
                  manager_.qp_attributes(live_id(command.call, request.id), request.qp_state));
}

void CmFile::connect(Command& command) {
  const auto request = command.request<rdma_ucm_connect>(offsetof(rdma_ucm_connect, ece));
  if (!request.conn_param.valid) refuse(EINVAL, "no connection parameters");
  CmId& id = live_id(command.call, request.id);
  command.call.note("remote={} qp={}", id.remote.to_text(), request.conn_param.qp_num);
  manager_.connect(id, request.conn_param, request.ece);
}

// The client accepts too, without parameters, once it has readied its QP.
void CmFile::accept(Command& command) {
  const auto request = command.request<rdma_ucm_accept>(offsetof(rdma_ucm_accept, ece));
  CmId& id = live_id(command.call, request.id);
  if (!request.conn_param.valid) return manager_.confirm(id);
  command.call.note("remote={} qp={}", id.remote.to_text(), request.conn_param.qp_num);
  manager_.accept(id, request.uid, request.conn_param, request.ece);
}

void CmFile::reject(Command& command) {
  constexpr uint8_t kRejectVendorOption = 35;
  const auto request = command.request<rdma_ucm_reject>();
  const uint8_t reason = request.reason ? request.reason : ConnectionManager::kRejectConsumer;
  if (reason != ConnectionManager::kRejectConsumer && reason != kRejectVendorOption) {
    refuse(EINVAL, "an application cannot reject for reason {}", reason);
  }
  manager_.reject(live_id(command.call, request.id), reason,
                  {request.private_data, request.private_data_len});
}

void CmFile::notify(Command& command) {
  const auto request = command.request<rdma_ucm_notify>();
  if (request.event != IBV_EVENT_COMM_EST) refuse(EINVAL, "event {} is no news", request.event);
  manager_.notify_established(live_id(command.call, request.id));
}

void CmFile::disconnect(Command& command) {
  manager_.disconnect(live_id(command.call, command.request<rdma_ucm_disconnect>().id));
}

}  // namespace mana::sim::kernel
