// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The verbs of queue pairs, and the events that concern them.
#pragma once

#include <infiniband/verbs.h>

namespace mana {

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr);
ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr);
int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask);
int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init_attr);
int destroy_qp(ibv_qp* qp);
int post_send(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr);
int post_recv(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad_wr);

// Runs inside ibv_get_async_event.
void follow_event(ibv_context* context, ibv_async_event* event);

}  // namespace mana
