// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/fault/posting.h"

#include <infiniband/manadv.h>

namespace mana::test::fault {
namespace {

void call_builder(ibv_qp_ex* qp, const ibv_send_wr& wr) {
  const auto& [address, rkey] = wr.wr.rdma;
  switch (wr.opcode) {
    case IBV_WR_SEND:
      return ibv_wr_send(qp);
    case IBV_WR_SEND_WITH_IMM:
      return ibv_wr_send_imm(qp, wr.imm_data);
    case IBV_WR_SEND_WITH_INV:
      return ibv_wr_send_inv(qp, wr.invalidate_rkey);
    case IBV_WR_RDMA_WRITE:
      return ibv_wr_rdma_write(qp, rkey, address);
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return ibv_wr_rdma_write_imm(qp, rkey, address, wr.imm_data);
    case IBV_WR_RDMA_READ:
      return ibv_wr_rdma_read(qp, rkey, address);
    case IBV_WR_LOCAL_INV:
      return ibv_wr_local_inv(qp, wr.invalidate_rkey);
    default:
      return manadv_wr_reg_fmr(qp, reinterpret_cast<manadv_fmr*>(address));
  }
}

void call_data_setter(ibv_qp_ex* qp, const Request& request) {
  const Sges& sges = request.send.sges;
  if (!request.is_inline()) {
    if (sges.size() == 1) return ibv_wr_set_sge(qp, sges[0].lkey, sges[0].addr, sges[0].length);
    return ibv_wr_set_sge_list(qp, sges.size(), sges.data());
  }
  std::vector<ibv_data_buf> buffers;
  for (const std::span piece : request.local.pieces)
    buffers.push_back({piece.data(), piece.size()});
  if (buffers.size() == 1) return ibv_wr_set_inline_data(qp, buffers[0].addr, buffers[0].length);
  ibv_wr_set_inline_data_list(qp, buffers.size(), buffers.data());
}

ibv_qp_ex* build_batch(ibv_qp* plain, std::span<Request* const> requests) {
  ibv_qp_ex* qp = checked(ibv_qp_to_qp_ex(plain), "ibv_qp_to_qp_ex");
  ibv_wr_start(qp);
  for (const Request* request : requests) {
    const ibv_send_wr& wr = request->send.wr;
    qp->wr_id = wr.wr_id;
    qp->wr_flags = wr.send_flags & ~IBV_SEND_INLINE;
    call_builder(qp, wr);
    if (!request->manages_memory()) call_data_setter(qp, *request);
    if (plain->qp_type == IBV_QPT_UD) {
      ibv_wr_set_ud_addr(qp, wr.wr.ud.ah, wr.wr.ud.remote_qpn, wr.wr.ud.remote_qkey);
    }
  }
  return qp;
}

}  // namespace

// The provider gets copies, which are freed as the call returns.
Posted post_list(const Qp& qp, std::span<Request* const> requests) {
  std::vector<Send> chain;
  chain.reserve(requests.size());
  for (const Request* request : requests) chain.push_back(request->send);
  return qp.try_post(std::move(chain));
}

int post_batch(ibv_qp* qp, std::span<Request* const> requests) {
  return ibv_wr_complete(build_batch(qp, requests));
}

void abort_batch(ibv_qp* qp, std::span<Request* const> requests) {
  ibv_wr_abort(build_batch(qp, requests));
}

}  // namespace mana::test::fault
