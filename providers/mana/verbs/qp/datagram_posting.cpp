// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The entry points for posting to a software UD QP.
#include "providers/mana/kernel/libibverbs.h"
#include "providers/mana/verbs/qp/datagram_qp.h"

namespace mana {
namespace {

datagram::Batch& batch_of(ibv_qp_ex* qp) {
  return DatagramQp::of(&qp->qp_base).batch();
}

template <class Request>
int post_to_socket(ibv_qp* qp, Request* wr, Request** bad_wr) {
  return DatagramQp::of(qp).queues().post(wr, bad_wr);
}

template <class... Operands>
void spoil_batch(ibv_qp_ex* qp, Operands...) {
  batch_of(qp).spoil(EINVAL);
}

void build_datagram(ibv_qp_ex* qp, ibv_wr_opcode opcode, __be32 immediate) {
  batch_of(qp).build(
      {.wr_id = qp->wr_id, .opcode = opcode, .send_flags = qp->wr_flags, .imm_data = immediate});
}

}  // namespace

bool DatagramQp::is(ibv_qp* qp) {
  return Qp::of(qp).post_send == post_to_socket<ibv_send_wr>;
}

void DatagramQp::offer_posting() {
  post_send = post_to_socket;
  post_recv = post_to_socket;
  if (!batch_) return;

  wr_start = [](ibv_qp_ex* qp) { batch_of(qp).start(); };
  wr_complete = [](ibv_qp_ex* qp) { return batch_of(qp).complete(); };
  wr_abort = [](ibv_qp_ex* qp) { batch_of(qp).abort(); };
  wr_send = [](ibv_qp_ex* qp) { build_datagram(qp, IBV_WR_SEND, 0); };
  wr_send_imm = [](ibv_qp_ex* qp, __be32 immediate) {
    build_datagram(qp, IBV_WR_SEND_WITH_IMM, immediate);
  };
  wr_set_sge = [](ibv_qp_ex* qp, uint32_t lkey, uint64_t address, uint32_t length) {
    const ibv_sge sge{address, length, lkey};
    batch_of(qp).set_sges({&sge, 1});
  };
  wr_set_sge_list = [](ibv_qp_ex* qp, size_t count, const ibv_sge* sges) {
    batch_of(qp).set_sges({sges, count});
  };
  wr_set_inline_data = [](ibv_qp_ex* qp, void* address, size_t length) {
    const ibv_data_buf buffer{address, length};
    batch_of(qp).set_inline({&buffer, 1});
  };
  wr_set_inline_data_list = [](ibv_qp_ex* qp, size_t count, const ibv_data_buf* buffers) {
    batch_of(qp).set_inline({buffers, count});
  };
  wr_set_ud_addr = [](ibv_qp_ex* qp, ibv_ah* ah, uint32_t qp_num, uint32_t qkey) {
    batch_of(qp).set_destination(ah, qp_num, qkey);
  };
  wr_send_inv = spoil_batch;
  wr_rdma_write = spoil_batch;
  wr_rdma_write_imm = spoil_batch;
  wr_rdma_read = spoil_batch;
  wr_local_inv = spoil_batch;
  wr_atomic_cmp_swp = spoil_batch;
  wr_atomic_fetch_add = spoil_batch;
  wr_bind_mw = spoil_batch;
  wr_send_tso = spoil_batch;
  wr_set_xrc_srqn = spoil_batch;
  kernel::announce_builders(*this, spoil_batch);
}

}  // namespace mana
