// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The entry points for posting, chosen once per QP for its format.
#pragma once

#include "providers/mana/verbs/qp/rdma_qp.h"

namespace mana {

// `builders` adds the ibv_wr_* interface.
void offer_posting(RdmaQp& qp, bool builders);

// As manadv_wr_reg_fmr.
void build_registration(RdmaQp& qp, manadv_fmr* fmr);

}  // namespace mana
