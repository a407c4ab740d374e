// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "tests/support/extended.h"

#include <stdexcept>

namespace mana::test {
namespace {

void build_operation(ibv_qp_ex* qp, const ibv_send_wr& wr) {
  const auto [address, rkey] = wr.wr.rdma;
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
      throw std::invalid_argument("this opcode has no builder");
  }
}

void set_inline_data(ibv_qp_ex* qp, const Sges& sges) {
  std::vector<ibv_data_buf> pieces;
  for (const ibv_sge& sge : sges) pieces.push_back({reinterpret_cast<void*>(sge.addr), sge.length});
  if (pieces.size() == 1)
    ibv_wr_set_inline_data(qp, pieces[0].addr, pieces[0].length);
  else
    ibv_wr_set_inline_data_list(qp, pieces.size(), pieces.data());
}

void set_sges(ibv_qp_ex* qp, const Sges& sges) {
  if (sges.size() == 1)
    ibv_wr_set_sge(qp, sges[0].lkey, sges[0].addr, sges[0].length);
  else
    ibv_wr_set_sge_list(qp, sges.size(), sges.data());
}

}  // namespace

void build(ibv_qp_ex* qp, const Send& request) {
  const ibv_send_wr& wr = request.wr;
  qp->wr_id = wr.wr_id;
  qp->wr_flags = wr.send_flags & ~unsigned{IBV_SEND_INLINE};
  build_operation(qp, wr);
  if (wr.opcode == IBV_WR_LOCAL_INV) return;
  if (qp->qp_base.qp_type == IBV_QPT_UD)
    ibv_wr_set_ud_addr(qp, wr.wr.ud.ah, wr.wr.ud.remote_qpn, wr.wr.ud.remote_qkey);
  if (wr.send_flags & IBV_SEND_INLINE)
    set_inline_data(qp, request.sges);
  else
    set_sges(qp, request.sges);
}

int try_post_batch(ibv_qp* qp, const std::vector<Send>& batch) {
  ibv_qp_ex* extended = checked(ibv_qp_to_qp_ex(qp), "ibv_qp_to_qp_ex");
  ibv_wr_start(extended);
  for (const Send& request : batch) build(extended, request);
  return ibv_wr_complete(extended);
}

void post_batch(ibv_qp* qp, const std::vector<Send>& batch) {
  check(try_post_batch(qp, batch), "ibv_wr_complete");
}

Cq make_extended_cq(const Device& device, int depth, ibv_comp_channel* channel, uint32_t flags) {
  ibv_cq_init_attr_ex attr{.cqe = static_cast<uint32_t>(depth),
                           .channel = channel,
                           .wc_flags = IBV_WC_STANDARD_FLAGS,
                           .comp_mask = flags ? uint32_t{IBV_CQ_INIT_ATTR_MASK_FLAGS} : 0,
                           .flags = flags};
  return {device, ibv_cq_ex_to_cq(ibv_create_cq_ex(device.context(), &attr))};
}

ibv_wc read_completion(ibv_cq_ex* cq) {
  ibv_wc wc{.wr_id = cq->wr_id,
            .status = cq->status,
            .vendor_err = ibv_wc_read_vendor_err(cq),
            .qp_num = ibv_wc_read_qp_num(cq)};
  if (wc.status != IBV_WC_SUCCESS) return wc;
  wc.opcode = ibv_wc_read_opcode(cq);
  wc.byte_len = ibv_wc_read_byte_len(cq);
  wc.wc_flags = ibv_wc_read_wc_flags(cq);
  if (wc.wc_flags & IBV_WC_WITH_IMM) wc.imm_data = ibv_wc_read_imm_data(cq);
  if (wc.wc_flags & IBV_WC_WITH_INV) wc.invalidated_rkey = ibv_wc_read_invalidated_rkey(cq);
  wc.src_qp = ibv_wc_read_src_qp(cq);
  wc.slid = ibv_wc_read_slid(cq);
  wc.sl = ibv_wc_read_sl(cq);
  wc.dlid_path_bits = ibv_wc_read_dlid_path_bits(cq);
  return wc;
}

OpenBatch try_start_batch(ibv_cq* cq) {
  ibv_poll_cq_attr attr{};
  const int error = ibv_start_poll(as_extended(cq), &attr);
  if (error != ENOENT) check(error, "ibv_start_poll");
  return OpenBatch(error ? nullptr : as_extended(cq));
}

OpenBatch start_batch(const Device& device, ibv_cq* cq) {
  OpenBatch batch;
  device.wait_until([&] { return (batch = try_start_batch(cq)) != nullptr; }, "a completion");
  return batch;
}

bool advance(const OpenBatch& batch) {
  const int error = ibv_next_poll(batch.get());
  if (error != ENOENT) check(error, "ibv_next_poll");
  return error == 0;
}

std::vector<ibv_wc> poll_batch(ibv_cq* cq, size_t most) {
  const OpenBatch batch = try_start_batch(cq);
  if (!batch) return {};
  std::vector<ibv_wc> completions;
  do {
    completions.push_back(read_completion(batch.get()));
  } while (completions.size() < most && advance(batch));
  return completions;
}

}  // namespace mana::test
