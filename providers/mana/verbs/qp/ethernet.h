// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Raw-packet queues, for DPDK. The provider only creates them: the application brings the memory
// and the data path, and learns the queues' ids through manadv_init_obj.
#pragma once

#include "providers/mana/verbs/cq/cq.h"
#include "providers/mana/verbs/qp/qp.h"

namespace mana {

// The ring of a send or receive queue, and its CQ.
struct EthernetQueue {
  EthernetQueue(ibv_context* context, ibv_cq* completions);
  int allocate(ibv_context* context, uint32_t max_wr, uint32_t max_sges);
  uint64_t address() const { return reinterpret_cast<uintptr_t>(memory.bytes().data()); }
  uint32_t size_bytes() const { return uint32_t(memory.bytes().size()); }

  Use<Cq> cq;
  QueueMemory memory;
  uint32_t depth = 0;
  uint32_t id = 0;
};

// Either one send queue, or the receive side scaling (RSS) over a table of receive queues.
class EthernetQp : public Qp {
 public:
  static EthernetQp& of(ibv_qp* qp) { return static_cast<EthernetQp&>(Qp::of(qp)); }

  explicit EthernetQp(const ibv_qp_init_attr_ex& attr);

  int open(ibv_qp_init_attr_ex& attr);
  int close();
  manadv_qp describe() const;

 private:
  int open_sender(const ibv_qp_init_attr_ex& attr, uint32_t port);
  int open_rss(ibv_qp_init_attr_ex& attr, uint32_t port);

  Use<Pd> pd_;
  EthernetQueue send_;
  uint32_t tx_vp_offset_ = 0;
};

ibv_wq* create_wq(ibv_context* context, ibv_wq_init_attr* attr);
int destroy_wq(ibv_wq* wq);
manadv_rwq describe_wq(ibv_wq* wq);

ibv_rwq_ind_table* create_indirection_table(ibv_context* context,
                                            ibv_rwq_ind_table_init_attr* attr);
int destroy_indirection_table(ibv_rwq_ind_table* table);

}  // namespace mana
