// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What the adapter shows of itself.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "sim/adapter/commands.h"

namespace mana::sim {

// Of one port. Bytes are payload bytes.
struct Counters {
  uint64_t requester_timeout = 0;
  uint64_t requester_oos_nak = 0;
  uint64_t requester_rnr_nak = 0;
  uint64_t responder_rnr_nak = 0;
  uint64_t responder_oos = 0;
  uint64_t responder_dup_request = 0;
  uint64_t requester_implicit_nak = 0;
  uint64_t requester_readresp_psn_mismatch = 0;
  uint64_t nak_inv_req = 0;
  uint64_t nak_access_error = 0;
  uint64_t nak_opp_error = 0;
  uint64_t responder_local_len_error = 0;
  uint64_t requestor_local_prot_error = 0;
  uint64_t responder_rem_access_error = 0;
  uint64_t responder_local_qp_error = 0;
  uint64_t responder_malformed_wqe = 0;
  uint64_t requester_rnr_nak_retries_exceeded = 0;
  uint64_t requester_retries_exceeded = 0;
  uint64_t total_fatal_error = 0;
  uint64_t tx_bytes = 0;
  uint64_t rx_bytes = 0;
  uint64_t tx_packets = 0;
  uint64_t rx_packets = 0;
  uint64_t rx_send_requests = 0;
  uint64_t rx_write_requests = 0;
  uint64_t rx_read_requests = 0;
};

struct NamedCounter {
  std::string_view name;  // the member's
  uint64_t Counters::*value;
};
std::span<const NamedCounter> named_counters();

struct QpStatus {
  uint32_t number = 0;
  PageId page = 0;
  Transport transport = Transport::kRc;
  QpState state = QpState::kReset;
  bool fixed_wqes = false;
  uint32_t send_cq = 0;
  uint32_t recv_cq = 0;
  uint32_t port = 0;
  uint32_t dest_qp = 0;
  uint32_t mtu_bytes = 0;
  uint32_t next_psn = 0;      // that the requester will send
  uint32_t acked_psn = 0;     // up to which its work is finished
  uint32_t expected_psn = 0;  // by the responder
  uint64_t sent_messages = 0;
  uint64_t received_messages = 0;
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  uint64_t retransmissions = 0;
  std::string failure;  // the explanation, if a fault put the QP in ERR
};

std::string_view to_string(QpState state);        // "RTS"
std::string_view to_string(Transport transport);  // "RC"

}  // namespace mana::sim
