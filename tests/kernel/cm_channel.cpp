// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/kernel/cm_channel.h"

#include <netinet/in.h>

#include <cstring>
#include <system_error>

namespace mana::test {

Bytes socket_address(const char* text, uint16_t port) {
  const sim::IpAddress address = ip(text);
  if (std::strchr(text, ':')) {
    return to_bytes(
        sockaddr_in6{AF_INET6, htons(port), 0, from_bytes<in6_addr>(to_bytes(address))});
  }
  const auto ipv4 = from_bytes<in_addr>(std::as_bytes(std::span(address)).last(sizeof(in_addr)));
  return to_bytes(sockaddr_in{AF_INET, htons(port), ipv4});
}

rdma_ucm_conn_param offer(uint32_t qp_number, std::string_view private_data) {
  rdma_ucm_conn_param parameters{.qp_num = qp_number, .valid = 1};
  parameters.private_data_len = private_data.size();
  std::copy(private_data.begin(), private_data.end(), parameters.private_data);
  return parameters;
}

void CmChannel::require(int error) {
  if (error) throw std::system_error(error, std::generic_category(), "the command failed");
}

int CmChannel::send(uint32_t code, const Bytes& request, size_t response_bytes) {
  Bytes frame = to_bytes(rdma_ucm_cmd_hdr{code, static_cast<uint16_t>(request.size()),
                                          static_cast<uint16_t>(response_bytes)});
  frame.insert(frame.end(), request.begin(), request.end());
  return program.write_to(file, frame).error;
}

uint32_t CmChannel::create_id(uint16_t port_space) {
  return ask<uint32_t>(RDMA_USER_CM_CMD_CREATE_ID,
                       rdma_ucm_create_id{.uid = kUid, .ps = port_space});
}

uint32_t CmChannel::destroy_id(uint32_t id) {
  return ask<uint32_t>(RDMA_USER_CM_CMD_DESTROY_ID, rdma_ucm_destroy_id{.id = id});
}

int CmChannel::set_option(uint32_t id, uint32_t name, const Bytes& value) {
  return send(RDMA_USER_CM_CMD_SET_OPTION,
              to_bytes(rdma_ucm_set_option{program.place(value), id, RDMA_OPTION_ID, name,
                                           static_cast<uint32_t>(value.size())}));
}

int CmChannel::bind(uint32_t id, const char* address, uint16_t port) {
  const Bytes local = socket_address(address, port);
  return send(RDMA_USER_CM_CMD_BIND,
              to_bytes(rdma_ucm_bind{id, static_cast<uint16_t>(local.size()), 0,
                                     from_bytes<__kernel_sockaddr_storage>(local)}));
}

int CmChannel::listen(uint32_t id) {
  return send(RDMA_USER_CM_CMD_LISTEN, to_bytes(rdma_ucm_listen{id}));
}

int CmChannel::resolve(uint32_t id, const char* address, uint16_t port) {
  const Bytes remote = socket_address(address, port);
  return send(
      RDMA_USER_CM_CMD_RESOLVE_ADDR,
      to_bytes(rdma_ucm_resolve_addr{.id = id,
                                     .dst_size = static_cast<uint16_t>(remote.size()),
                                     .dst_addr = from_bytes<__kernel_sockaddr_storage>(remote)}));
}

int CmChannel::connect(uint32_t id, const rdma_ucm_conn_param& parameters) {
  return send(RDMA_USER_CM_CMD_CONNECT, to_bytes(rdma_ucm_connect{parameters, id}));
}

int CmChannel::accept(uint32_t id, const rdma_ucm_conn_param& parameters) {
  return send(RDMA_USER_CM_CMD_ACCEPT, to_bytes(rdma_ucm_accept{kUid, parameters, id}));
}

int CmChannel::disconnect(uint32_t id) {
  return send(RDMA_USER_CM_CMD_DISCONNECT, to_bytes(rdma_ucm_disconnect{id}));
}

rdma_ucm_event_resp CmChannel::next_event() {
  return ask<rdma_ucm_event_resp>(RDMA_USER_CM_CMD_GET_EVENT, rdma_ucm_get_event{});
}

std::vector<uint32_t> CmChannel::take_events() {
  std::vector<uint32_t> events;
  for (;;) {
    const uint64_t response = program.reserve(sizeof(rdma_ucm_event_resp));
    const int error =
        send(RDMA_USER_CM_CMD_GET_EVENT, to_bytes(response), sizeof(rdma_ucm_event_resp));
    if (error == EAGAIN) return events;
    require(error);
    events.push_back(
        from_bytes<rdma_ucm_event_resp>(program.load(response, sizeof(rdma_ucm_event_resp))).event);
  }
}

uint32_t CmChannel::listener(const char* address, uint16_t port, uint16_t port_space) {
  const uint32_t id = create_id(port_space);
  require(bind(id, address, port));
  require(listen(id));
  return id;
}

uint32_t CmChannel::routed(const char* address, uint16_t port, uint16_t port_space) {
  const uint32_t id = create_id(port_space);
  require(resolve(id, address, port));
  require(send(RDMA_USER_CM_CMD_RESOLVE_ROUTE, to_bytes(rdma_ucm_resolve_route{id})));
  take_events();
  return id;
}

}  // namespace mana::test
