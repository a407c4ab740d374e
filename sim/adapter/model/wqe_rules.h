// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What a WQE must look like. Breaking one of these rules is always the provider's mistake.
#pragma once

#include "sim/adapter/model/fault.h"
#include "sim/adapter/model/wqe_view.h"

namespace mana::sim {

// What the QP and the adapter's own counters say the next send WQE must carry.
struct SendExpectation {
  Transport transport;
  uint32_t fixed_bytes;  // 0 in the legacy format
  uint32_t mtu_bytes;
  Psn psn;
  Ssn ssn;
  uint16_t rsn;
};

MaybeFault check_send_wqe(WqeView wqe, const SendExpectation& expected);
// The WQE of the requester RQ that goes with a READ of `length` bytes.
MaybeFault check_read_destination(WqeView wqe, const SendExpectation& expected, uint32_t length);
MaybeFault check_receive_wqe(WqeView wqe);
MaybeFault check_mmq_wqe(WqeView wqe, Fsn fsn, bool fmr_in_oob);

}  // namespace mana::sim
