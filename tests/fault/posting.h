// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The same requests, through either posting interface.
#pragma once

#include <span>

#include "tests/fault/requests.h"
#include "tests/support/qp.h"

namespace mana::test::fault {

Posted post_list(const Qp& qp, std::span<Request* const> requests);

// All or nothing: the error of ibv_wr_complete.
int post_batch(ibv_qp* qp, std::span<Request* const> requests);
void abort_batch(ibv_qp* qp, std::span<Request* const> requests);

}  // namespace mana::test::fault
