// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// libibverbs' table of a provider's operations, in ASCII order. Releases insert theirs in the
// middle, even without changing the private ABI number. A null slot answers EOPNOTSUPP.
#pragma once

#include <infiniband/verbs.h>

namespace mana::driver {

// A slot that only later releases have.
#define MANA_SINCE(release, name) __extension__ Unused name[RDMA_CORE_RELEASE >= (release)]

struct Operations {
  using Unused = const void*;

  Unused advise_mr;
  MANA_SINCE(64, alloc_buf);
  ibv_dm* (*alloc_dm)(ibv_context*, ibv_alloc_dm_attr*);
  MANA_SINCE(59, alloc_dmah);
  ibv_mw* (*alloc_mw)(ibv_pd*, ibv_mw_type);
  Unused alloc_null_mr;
  ibv_pd* (*alloc_parent_domain)(ibv_context*, ibv_parent_domain_init_attr*);
  ibv_pd* (*alloc_pd)(ibv_context*);
  ibv_td* (*alloc_td)(ibv_context*, ibv_td_init_attr*);
  void (*async_event)(ibv_context*, ibv_async_event*);
  Unused attach_counters_point_flow;
  Unused attach_mcast;
  Unused bind_mw;
  Unused close_xrcd;
  Unused cq_event;
  ibv_ah* (*create_ah)(ibv_pd*, ibv_ah_attr*);
  MANA_SINCE(65, create_comp_cntr);
  Unused create_counters;
  ibv_cq* (*create_cq)(ibv_context*, int entries, ibv_comp_channel*, int vector);
  ibv_cq_ex* (*create_cq_ex)(ibv_context*, ibv_cq_init_attr_ex*);
  Unused create_flow;
  Unused create_flow_action_esp;
  ibv_qp* (*create_qp)(ibv_pd*, ibv_qp_init_attr*);
  ibv_qp* (*create_qp_ex)(ibv_context*, ibv_qp_init_attr_ex*);
  ibv_rwq_ind_table* (*create_rwq_ind_table)(ibv_context*, ibv_rwq_ind_table_init_attr*);
  Unused create_srq;
  Unused create_srq_ex;
  ibv_wq* (*create_wq)(ibv_context*, ibv_wq_init_attr*);
  MANA_SINCE(59, dealloc_dmah);
  int (*dealloc_mw)(ibv_mw*);
  int (*dealloc_pd)(ibv_pd*);
  int (*dealloc_td)(ibv_td*);
  int (*dereg_mr)(ibv_mr*);
  int (*destroy_ah)(ibv_ah*);
  MANA_SINCE(65, destroy_comp_cntr);
  Unused destroy_counters;
  int (*destroy_cq)(ibv_cq*);
  Unused destroy_flow;
  Unused destroy_flow_action;
  int (*destroy_qp)(ibv_qp*);
  int (*destroy_rwq_ind_table)(ibv_rwq_ind_table*);
  Unused destroy_srq;
  int (*destroy_wq)(ibv_wq*);
  Unused detach_mcast;
  MANA_SINCE(62, dm_export_dmabuf_fd);
  MANA_SINCE(64, free_buf);
  void (*free_context)(ibv_context*);
  int (*free_dm)(ibv_dm*);
  Unused get_srq_num;
  Unused import_dm;
  Unused import_mr;
  Unused import_pd;
  MANA_SINCE(65, inc_comp_cntr);
  MANA_SINCE(65, inc_err_comp_cntr);
  Unused modify_cq;
  Unused modify_flow_action_esp;
  int (*modify_qp)(ibv_qp*, ibv_qp_attr*, int mask);
  Unused modify_qp_rate_limit;
  Unused modify_srq;
  Unused modify_wq;
  Unused open_qp;
  Unused open_xrcd;
  int (*poll_cq)(ibv_cq*, int capacity, ibv_wc*);
  int (*post_recv)(ibv_qp*, ibv_recv_wr*, ibv_recv_wr**);
  int (*post_send)(ibv_qp*, ibv_send_wr*, ibv_send_wr**);
  Unused post_srq_ops;
  Unused post_srq_recv;
  MANA_SINCE(65, qp_attach_comp_cntr);
  MANA_SINCE(65, query_comp_cntr_caps);
  int (*query_device_ex)(ibv_context*, const ibv_query_device_ex_input*, ibv_device_attr_ex*,
                         size_t);
  Unused query_ece;
  int (*query_port)(ibv_context*, uint8_t port, ibv_port_attr*);
  MANA_SINCE(62, query_port_speed);
  int (*query_qp)(ibv_qp*, ibv_qp_attr*, int mask, ibv_qp_init_attr*);
  Unused query_qp_data_in_order;
  Unused query_rt_values;
  Unused query_srq;
  MANA_SINCE(65, read_comp_cntr);
  Unused read_counters;
  MANA_SINCE(65, read_err_comp_cntr);
  ibv_mr* (*reg_dm_mr)(ibv_pd*, ibv_dm*, uint64_t offset, size_t length, unsigned access);
  ibv_mr* (*reg_dmabuf_mr)(ibv_pd*, uint64_t offset, size_t length, uint64_t iova, int fd,
                           int access);
  ibv_mr* (*reg_mr)(ibv_pd*, void* address, size_t length, uint64_t iova, int access);
  MANA_SINCE(59, reg_mr_ex);
  int (*req_notify_cq)(ibv_cq*, int solicited_only);
  Unused rereg_mr;
  int (*resize_cq)(ibv_cq*, int entries);
  MANA_SINCE(65, set_comp_cntr);
  Unused set_ece;
  MANA_SINCE(65, set_err_comp_cntr);
  Unused unimport_dm;
  Unused unimport_mr;
  Unused unimport_pd;
};

#undef MANA_SINCE

static_assert(sizeof(Operations) / sizeof(void*) == (RDMA_CORE_RELEASE >= 65   ? 93
                                                     : RDMA_CORE_RELEASE >= 64 ? 83
                                                     : RDMA_CORE_RELEASE >= 62 ? 81
                                                     : RDMA_CORE_RELEASE >= 59 ? 79
                                                                               : 76));

}  // namespace mana::driver
