// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// InfiniBand's rules for ibv_modify_qp. mana_ib checks none of them and keeps no attributes.
#pragma once

#include <infiniband/verbs.h>

namespace mana {

// Gives 0 or an errno.
int check_modify(const ibv_qp& qp, ibv_qp_state from, const ibv_qp_attr& attr, int mask);

// Copies the attributes that `mask` names.
void record_attributes(ibv_qp_attr& record, const ibv_qp_attr& attr, int mask);

}  // namespace mana
