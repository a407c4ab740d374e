// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The driver's half of creating a QP. The core has resolved the handles into `qp` by then.
#pragma once

#include <rdma/ib_user_ioctl_verbs.h>

#include "sim/kernel/uverbs/command.h"

namespace mana::sim::kernel {

void build_rc_qp(const Command& command, const ib_uverbs_qp_cap& capacity, Qp& qp);
void build_uc_qp(const Command& command, const ib_uverbs_qp_cap& capacity, Qp& qp);
void build_ud_qp(const Command& command, const ib_uverbs_qp_cap& capacity, Qp& qp);
void build_raw_qp(const Command& command, const ib_uverbs_qp_cap& capacity, Qp& qp);
void build_rss_qp(const Command& command, Qp& qp);

}  // namespace mana::sim::kernel
