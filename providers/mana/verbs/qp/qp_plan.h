// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What an RDMA QP will be, decided from the application's request before anything is allocated.
#pragma once

#include "providers/mana/datapath/base/opcodes.h"
#include "providers/mana/verbs/cq/cq.h"

namespace mana {

struct QpPlan {
  // Gives 0 or an errno.
  int make(const ibv_qp_init_attr_ex& attr);

  bool reliable() const { return format == Format::kLegacyRc || format == Format::kExtendedRc; }
  bool datagram() const { return format == Format::kUd; }
  // What the application is told. The receive queue of a QP with an SRQ holds staging buffers.
  ibv_qp_cap granted() const;
  CqLoad send_load() const;
  CqLoad recv_load() const;
  // Completes the answer to ibv_query_qp, of which `attr` has what modifies have set.
  void describe(const ibv_qp& qp, ibv_qp_attr& attr, ibv_qp_init_attr& init_attr) const;

  Format format;
  bool over_udp;  // a UD QP in software
  ibv_qp_cap cap;
  uint32_t max_read_sges;
  bool signal_all;
  bool staged;  // it receives through an SRQ
  bool holds_fmrs;
  bool takes_invalidations;
};

}  // namespace mana
