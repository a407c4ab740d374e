// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#pragma once

#include <span>
#include <vector>

#include "tools/mana-check/selftest/runner.h"

namespace mana::check {

// In the order in which they run.
const std::vector<Check>& all_checks();

std::span<const Check> opcode_checks();
std::span<const Check> datagram_checks();
std::span<const Check> shared_queue_checks();
std::span<const Check> registration_checks();
std::span<const Check> contract_checks();
std::span<const Check> assumption_checks();

// One message from the leader to the other side, or for a READ the other way, with its bytes and
// both completions verified.
void transfer(Side& side, ibv_wr_opcode opcode, Extent extent = {});

// The same opcode for each extent.
std::vector<Request> requests(const Side& side, ibv_wr_opcode opcode,
                              const std::vector<Extent>& extents);

// WRITEs that the adapter must refuse, since they reach past the end of an MR.
Request bad_local_request(const Side& side);
Request bad_remote_request(const Side& side);
// Firmware without error CQEs lets such a request end as a flush.
void expect_failure(Side& side, ibv_wc_status status);

}  // namespace mana::check
