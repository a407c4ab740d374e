// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What RDMA and Ethernet QPs have in common.
#pragma once

#include "providers/mana/kernel/driver.h"

namespace mana {

// libibverbs dispatches posts per context. These sit in the cache line that it reads to do so.
struct PostingFunctions {
  int (*post_send)(ibv_qp*, ibv_send_wr*, ibv_send_wr**);
  int (*post_recv)(ibv_qp*, ibv_recv_wr*, ibv_recv_wr**);
};

struct Qp : PostingFunctions, driver::Qp {
  static Qp& of(ibv_qp* qp) { return static_cast<Qp&>(*reinterpret_cast<ibv_qp_ex*>(qp)); }
  ibv_qp* verbs() { return &qp_base; }
  bool ethernet() const { return qp_base.qp_type == IBV_QPT_RAW_PACKET; }
};

}  // namespace mana
