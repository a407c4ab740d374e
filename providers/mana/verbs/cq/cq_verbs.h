// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The verbs of completion queues, ibv_start_poll's interface included.
#pragma once

#include <infiniband/verbs.h>

namespace mana {

ibv_cq* create_cq(ibv_context* context, int entries, ibv_comp_channel* channel, int vector);
ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr);
int resize_cq(ibv_cq* cq, int entries);
int destroy_cq(ibv_cq* cq);
int poll_cq(ibv_cq* cq, int capacity, ibv_wc* completions);
int req_notify_cq(ibv_cq* cq, int solicited_only);

}  // namespace mana
