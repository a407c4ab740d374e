// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/qp/posting.h"

#include "providers/mana/kernel/libibverbs.h"

namespace mana {
namespace {

int post_receives(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  return RdmaQp::of(qp).recv_queue().post(wr, bad_wr);
}

template <Format F>
struct Sends {
  static SendQueue& queue(ibv_qp_ex* qp) { return RdmaQp::of(qp).send_queue(); }
  static SendBatch& batch(ibv_qp_ex* qp) { return RdmaQp::of(qp).batch(); }
  MANA_INLINE static ibv_send_wr& build(ibv_qp_ex* qp, ibv_wr_opcode opcode) {
    return batch(qp).build<F>(*qp, opcode);
  }

  template <auto kBuild, class... Operands>
  static void builder(ibv_qp_ex* qp, Operands... operands) {
    batch(qp).clear() ? kBuild(qp, operands...) : make_way_and_build<kBuild>(qp, operands...);
  }
  template <auto kBuild, class... Operands>
  [[gnu::noinline]] static void make_way_and_build(ibv_qp_ex* qp, Operands... operands) {
    if (batch(qp).make_way<F>(queue(qp))) kBuild(qp, operands...);
  }

  static int post(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
    return RdmaQp::of(qp).send_queue().post<F>(wr, bad_wr);
  }

  template <bool kShared>
  static void start(ibv_qp_ex* qp) {
    queue(qp).begin<F, kShared>();
  }
  static int complete(ibv_qp_ex* qp) { return batch(qp).complete<F>(queue(qp)); }
  static void abort(ibv_qp_ex* qp) { batch(qp).abort(queue(qp)); }

  static void send(ibv_qp_ex* qp) { build(qp, IBV_WR_SEND); }
  static void send_imm(ibv_qp_ex* qp, __be32 immediate) {
    build(qp, IBV_WR_SEND_WITH_IMM).imm_data = immediate;
  }
  static void send_inv(ibv_qp_ex* qp, uint32_t rkey) {
    build(qp, IBV_WR_SEND_WITH_INV).invalidate_rkey = rkey;
  }
  static void write(ibv_qp_ex* qp, uint32_t rkey, uint64_t address) {
    build(qp, IBV_WR_RDMA_WRITE).wr.rdma = {address, rkey};
  }
  static void write_imm(ibv_qp_ex* qp, uint32_t rkey, uint64_t address, __be32 immediate) {
    ibv_send_wr& wr = build(qp, IBV_WR_RDMA_WRITE_WITH_IMM);
    wr.wr.rdma = {address, rkey};
    wr.imm_data = immediate;
  }
  static void read(ibv_qp_ex* qp, uint32_t rkey, uint64_t address) {
    build(qp, IBV_WR_RDMA_READ).wr.rdma = {address, rkey};
  }
  static void local_inv(ibv_qp_ex* qp, uint32_t rkey) {
    build(qp, IBV_WR_LOCAL_INV).invalidate_rkey = rkey;
    batch(qp).make_way<F>(queue(qp));
  }
  static void reg_fmr(ibv_qp_ex* qp, manadv_fmr* fmr) {
    if (!batch(qp).make_way<F>(queue(qp))) return;
    manadv_set_reg_fmr_wr(&build(qp, MANADV_WR_REG_FMR), fmr);
    batch(qp).make_way<F>(queue(qp));
  }
  template <class... Operands>
  static void not_offered(ibv_qp_ex* qp, Operands...) {
    batch(qp).spoil(EINVAL);
  }

  static void set_sge(ibv_qp_ex* qp, uint32_t lkey, uint64_t address, uint32_t length) {
    batch(qp).set_sge<F>(queue(qp), {address, length, lkey});
  }
  static void set_sge_list(ibv_qp_ex* qp, size_t count, const ibv_sge* sges) {
    if (count == 1) return set_sge(qp, sges->lkey, sges->addr, sges->length);
    batch(qp).set_sges<F>(queue(qp), sges, count);
  }
  static void set_inline_list(ibv_qp_ex* qp, size_t count, const ibv_data_buf* buffers) {
    batch(qp).set_inline<F>(queue(qp), {buffers, count});
  }
  static void set_inline(ibv_qp_ex* qp, void* address, size_t length) {
    const ibv_data_buf buffer{address, length};
    set_inline_list(qp, 1, &buffer);
  }
  static void set_ud_address(ibv_qp_ex* qp, ibv_ah* ah, uint32_t qp_num, uint32_t qkey) {
    F == Format::kUd ? batch(qp).set_address(ah, qp_num, qkey) : not_offered(qp);
  }

  static void offer_builders(RdmaQp& qp) {
    qp.wr_start = qp.send_queue().shared() ? start<true> : start<false>;
    qp.wr_complete = complete;
    qp.wr_abort = abort;
    qp.wr_send = builder<send>;
    qp.wr_send_imm = builder<send_imm>;
    qp.wr_send_inv = builder<send_inv>;
    qp.wr_rdma_write = builder<write>;
    qp.wr_rdma_write_imm = builder<write_imm>;
    qp.wr_rdma_read = builder<read>;
    qp.wr_local_inv = builder<local_inv>;
    qp.wr_set_sge = set_sge;
    qp.wr_set_sge_list = set_sge_list;
    qp.wr_set_inline_data = set_inline;
    qp.wr_set_inline_data_list = set_inline_list;
    qp.wr_set_ud_addr = set_ud_address;
    qp.wr_atomic_cmp_swp = not_offered;
    qp.wr_atomic_fetch_add = not_offered;
    qp.wr_bind_mw = not_offered;
    qp.wr_send_tso = not_offered;
    qp.wr_set_xrc_srqn = not_offered;
    kernel::announce_builders(qp, not_offered);
  }
};

template <class Action>
void for_format(Format format, Action action) {
  switch (format) {
    case Format::kLegacyRc:
      return action(Sends<Format::kLegacyRc>{});
    case Format::kExtendedRc:
      return action(Sends<Format::kExtendedRc>{});
    case Format::kUc:
      return action(Sends<Format::kUc>{});
    case Format::kUd:
      return action(Sends<Format::kUd>{});
  }
}

}  // namespace

void offer_posting(RdmaQp& qp, bool builders) {
  qp.post_recv = post_receives;
  for_format(qp.format(), [&](auto sends) {
    qp.post_send = sends.post;
    if (builders) sends.offer_builders(qp);
  });
}

void build_registration(RdmaQp& qp, manadv_fmr* fmr) {
  if (const int error = Context::of(qp.verbs()->context).abilities().fmr_error) {
    return qp.batch().spoil(error);
  }
  for_format(qp.format(), [&](auto sends) { sends.reg_fmr(&qp, fmr); });
}

}  // namespace mana
