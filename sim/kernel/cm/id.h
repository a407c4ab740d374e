// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// An rdma_cm identifier: a listener, or one end of a connection.
#pragma once

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_cm.h>

#include <optional>
#include <string_view>

#include "sim/kernel/cm/endpoint.h"
#include "sim/kernel/core/event_queue.h"

namespace mana::sim::kernel {

// Linux's enum rdma_cm_event_type, which its exported headers leave out.
enum class CmEventType : uint32_t {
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

enum class CmState {
  kIdle,
  kBound,
  kListening,
  kAddrResolved,
  kRouteResolved,
  kRequestSent,
  kRequestReceived,
  kReplySent,
  kReplyReceived,
  kEstablished,
  kDisconnectReceived,  // and not yet answered
  kDisconnected,
  kEnded,  // rejected, or past its time-wait
  kDeviceRemoved,
};

constexpr std::string_view name_of(CmState state) {
  constexpr std::array kNames{
      "idle",           "bound",         "listening",           "address resolved",
      "route resolved", "request sent",  "request received",    "reply sent",
      "reply received", "established",   "disconnect received", "disconnected",
      "ended",          "device removed"};
  static_assert(kNames.size() == static_cast<size_t>(CmState::kDeviceRemoved) + 1);
  return kNames[static_cast<size_t>(state)];
}

struct CmId;

struct CmEvent {
  rdma_ucm_event_resp response;  // the uid is filled in on delivery
  CmId* request = nullptr;       // the new identifier of a connection request
};

// What one end has learned about its connection, from which its QP's attributes follow.
struct CmConnection {
  uint32_t remote_qp_number = 0;
  uint32_t receive_psn = 0;
  uint32_t send_psn = 0;
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry_count = 0;
};

struct CmChannel {
  EventQueue<CmId, CmEvent> events;
  std::unordered_map<uint32_t, CmId*> ids;
};

struct CmId {
  uint32_t number;
  int pid;
  uint16_t port_space;
  uint8_t qp_type;

  // A request's identifier has no channel until its event is read, and no uid until it is accepted.
  CmChannel* channel = nullptr;
  uint64_t uid = 0;
  uint32_t events_reported = 0;

  CmState state = CmState::kIdle;
  Endpoint local;
  Endpoint remote;
  bool holds_port = false;   // in the PortTable
  uint32_t device_port = 0;  // 0 until an address ties it to the device
  CmId* peer = nullptr;
  CmConnection connection;

  uint8_t type_of_service = 0;
  std::optional<uint8_t> ack_timeout;
  bool is_passive = false;  // made by a request to a listener
  bool reuse_address = false;
  std::optional<bool> family_only;

  bool is_datagram() const { return qp_type == IB_UVERBS_QPT_UD; }
  bool serves_one_family() const { return family_only.value_or(local.family == AF_INET); }
  bool has_route() const { return state >= CmState::kRouteResolved; }
  bool has_connection() const { return state >= CmState::kRequestSent; }
};

}  // namespace mana::sim::kernel
