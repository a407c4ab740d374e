// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Frames rdma_cm commands, as librdmacm would.
#pragma once

#include <rdma/rdma_user_cm.h>

#include <string_view>

#include "tests/kernel/computer.h"

namespace mana::test {

// As in librdmacm's header, which cannot be included beside Linux's.
enum CmEvent : uint32_t {
  kAddrResolved = 0,
  kAddrError = 1,
  kRouteResolved = 2,
  kConnectRequest = 4,
  kConnectResponse = 5,
  kUnreachable = 7,
  kRejected = 8,
  kEstablished = 9,
  kDisconnected = 10,
  kDeviceRemoval = 11,
  kAddrChange = 14,
  kTimewaitExit = 15,
};

// A sockaddr_in or a sockaddr_in6, by the text's family.
Bytes socket_address(const char* text, uint16_t port);
rdma_ucm_conn_param offer(uint32_t qp_number, std::string_view private_data = "");

// Commands return 0 or an errno.
class CmChannel {
 public:
  static constexpr uint64_t kUid = 0x77;

  explicit CmChannel(Program& of) : program(of), file(of.open("rdma_cm")) {}

  int send(uint32_t code, const Bytes& request, size_t response_bytes = 0);
  // For a command that must succeed.
  template <class Response, class Request>
  Response ask(uint32_t code, Request request) {
    request.response = program.reserve(sizeof(Response));
    require(send(code, to_bytes(request), sizeof(Response)));
    return from_bytes<Response>(program.load(request.response, sizeof(Response)));
  }

  uint32_t create_id(uint16_t port_space = RDMA_PS_TCP);
  uint32_t destroy_id(uint32_t id);  // gives the count of events that were delivered
  int set_option(uint32_t id, uint32_t name, const Bytes& value);
  int bind(uint32_t id, const char* address, uint16_t port);
  int listen(uint32_t id);
  int resolve(uint32_t id, const char* address, uint16_t port);
  int connect(uint32_t id, const rdma_ucm_conn_param& parameters);
  // Without parameters, the client's last step.
  int accept(uint32_t id, const rdma_ucm_conn_param& parameters = {});
  int disconnect(uint32_t id);

  rdma_ucm_event_resp next_event();
  std::vector<uint32_t> take_events();

  // Each gives a new identifier.
  uint32_t listener(const char* address, uint16_t port, uint16_t port_space = RDMA_PS_TCP);
  uint32_t routed(const char* address, uint16_t port, uint16_t port_space = RDMA_PS_TCP);

  Program& program;
  const sim::FileId file;

 private:
  static void require(int error);
};

}  // namespace mana::test
