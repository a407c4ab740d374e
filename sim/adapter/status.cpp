// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "sim/adapter/status.h"

#include <array>

namespace mana::sim {

std::span<const NamedCounter> named_counters() {
#define MANA_COUNTER(member)   \
  NamedCounter {               \
#member, &Counters::member \
  }
  static constexpr std::array kCounters{
      MANA_COUNTER(requester_timeout),
      MANA_COUNTER(requester_oos_nak),
      MANA_COUNTER(requester_rnr_nak),
      MANA_COUNTER(responder_rnr_nak),
      MANA_COUNTER(responder_oos),
      MANA_COUNTER(responder_dup_request),
      MANA_COUNTER(requester_implicit_nak),
      MANA_COUNTER(requester_readresp_psn_mismatch),
      MANA_COUNTER(nak_inv_req),
      MANA_COUNTER(nak_access_error),
      MANA_COUNTER(nak_opp_error),
      MANA_COUNTER(responder_local_len_error),
      MANA_COUNTER(requestor_local_prot_error),
      MANA_COUNTER(responder_rem_access_error),
      MANA_COUNTER(responder_local_qp_error),
      MANA_COUNTER(responder_malformed_wqe),
      MANA_COUNTER(requester_rnr_nak_retries_exceeded),
      MANA_COUNTER(requester_retries_exceeded),
      MANA_COUNTER(total_fatal_error),
      MANA_COUNTER(tx_bytes),
      MANA_COUNTER(rx_bytes),
      MANA_COUNTER(tx_packets),
      MANA_COUNTER(rx_packets),
      MANA_COUNTER(rx_send_requests),
      MANA_COUNTER(rx_write_requests),
      MANA_COUNTER(rx_read_requests),
  };
#undef MANA_COUNTER
  static_assert(kCounters.size() * sizeof(uint64_t) == sizeof(Counters));
  return kCounters;
}

std::string_view to_string(QpState state) {
  static constexpr std::array kNames{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  const auto index = static_cast<size_t>(state);
  return index < kNames.size() ? kNames[index] : "an unknown state";
}

std::string_view to_string(Transport transport) {
  return transport == Transport::kRc ? "RC" : transport == Transport::kUc ? "UC" : "UD";
}

}  // namespace mana::sim
