// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#include "providers/mana/verbs/qp/posting.h"

#include "providers/mana/datapath/base/c_enum.h"
#include "providers/mana/kernel/libibverbs.h"

namespace mana {
namespace {

int post_receives(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  return RdmaQp::of(qp).recv_queue().post(wr, bad_wr);
}

int refuse_receives(ibv_qp* /*qp*/, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  *bad_wr = wr;
  return EINVAL;
}

// A builder's request, as ibv_post_send would be given it but for its opcode and its data.
MANA_INLINE ibv_send_wr request_of(const ibv_qp_ex* qp, uint32_t immediate_or_key = 0) {
  static_assert(offsetof(ibv_send_wr, imm_data) == offsetof(ibv_send_wr, invalidate_rkey));
  return {.wr_id = qp->wr_id, .send_flags = qp->wr_flags, .imm_data = immediate_or_key};
}
MANA_INLINE ibv_send_wr request_of(const ibv_qp_ex* qp, uint32_t rkey, uint64_t address,
                                   __be32 immediate = 0) {
  ibv_send_wr wr = request_of(qp, immediate);
  wr.wr.rdma.remote_addr = address;
  wr.wr.rdma.rkey = rkey;
  return wr;
}

// For ucp_worker_fence, recent releases of UCX READ from a key that only mlx5 gives them. On any
// other adapter they send their mark for "no key" instead, which would fail the QP.
MANA_INLINE bool is_fence_of_ucx(const ibv_send_wr& wr) {
  constexpr uint32_t kNoKey = 0xff;
  constexpr uint32_t kLength = 8;
  return MANA_UNLIKELY(integer_of(wr.opcode) == IBV_WR_RDMA_READ && wr.wr.rdma.rkey == kNoKey) &&
         wr.wr.rdma.remote_addr == 0 && !wr.next && wr.num_sge == 1 &&
         wr.sg_list->length == kLength;
}

template <Format F>
struct Sends {
  static SendQueue& queue(ibv_qp_ex* qp) { return RdmaQp::of(qp).send_queue(); }
  static SendBatch& batch(ibv_qp_ex* qp) { return RdmaQp::of(qp).batch(); }

  [[gnu::noinline]] static int post(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
    return RdmaQp::of(qp).send_queue().post<F>(wr, bad_wr);
  }

  // UCX's QPs all have an SRQ, so no other QP pays for the comparison.
  static int post_beside_srq(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
    return wr && is_fence_of_ucx(*wr) ? post_without_data(qp, wr, bad_wr) : post(qp, wr, bad_wr);
  }
  // An empty READ needs no key, and still finishes only after the WRITEs before it have been
  // placed.
  [[gnu::cold, gnu::noinline]] static int post_without_data(ibv_qp* qp, ibv_send_wr* wr,
                                                            ibv_send_wr** bad_wr) {
    ibv_send_wr empty = *wr;
    empty.num_sge = 0;
    const int error = post(qp, &empty, bad_wr);
    if (error) *bad_wr = wr;
    return error;
  }

  template <bool kShared>
  static void start(ibv_qp_ex* qp) {
    batch(qp).start<kShared>(queue(qp));
  }
  static int complete(ibv_qp_ex* qp) { return batch(qp).complete<F>(queue(qp)); }
  static void abort(ibv_qp_ex* qp) { batch(qp).abort(queue(qp)); }

  template <class... Operands>
  static void not_offered(ibv_qp_ex* qp, Operands...) {
    batch(qp).spoil(EINVAL);
  }

  template <ibv_wr_opcode kVerb, class... Operands>
  static void build(ibv_qp_ex* qp, Operands... operands) {
    const auto build_as = [&]<class Op>(Op) MANA_INLINE_LAMBDA {
      if (!batch(qp).try_build<F>(queue(qp), Op::kValue, request_of(qp, operands...))) {
        find_room_and_build<Op>(qp, operands...);
      }
      return true;
    };
    if (!with_opcode<F>(kVerb, build_as, false)) not_offered(qp);
  }

  template <class Op, class... Operands>
  [[gnu::noinline]] static void find_room_and_build(ibv_qp_ex* qp, Operands... operands) {
    batch(qp).find_room_and_build<F>(queue(qp), Op::kValue, request_of(qp, operands...));
  }

  static void local_inv(ibv_qp_ex* qp, uint32_t rkey) {
    ibv_send_wr wr = request_of(qp, rkey);
    wr.opcode = IBV_WR_LOCAL_INV;
    batch(qp).build_whole<F>(queue(qp), wr);
  }
  static void reg_fmr(ibv_qp_ex* qp, manadv_fmr* fmr) {
    ibv_send_wr wr = request_of(qp);
    manadv_set_reg_fmr_wr(&wr, fmr);
    batch(qp).build_whole<F>(queue(qp), wr);
  }

  static void set_sge(ibv_qp_ex* qp, uint32_t lkey, uint64_t address, uint32_t length) {
    if (MANA_LIKELY(batch(qp).try_set_plain<F>(queue(qp), lkey, address, length))) return;
    set_any_sge(qp, lkey, address, length);
  }
  [[gnu::noinline]] static void set_any_sge(ibv_qp_ex* qp, uint32_t lkey, uint64_t address,
                                            uint32_t length) {
    const ibv_sge sge{address, length, lkey};
    batch(qp).set_sges<F>(queue(qp), {&sge, 1});
  }
  static void set_sge_list(ibv_qp_ex* qp, size_t count, const ibv_sge* sges) {
    if (count == 1) return set_sge(qp, sges->lkey, sges->addr, sges->length);
    batch(qp).set_sges<F>(queue(qp), {sges, count});
  }
  static void set_inline_list(ibv_qp_ex* qp, size_t count, const ibv_data_buf* buffers) {
    const ibv_sge copy = batch(qp).copy_inline(queue(qp), {buffers, count});
    copy.length != 0 ? set_sge(qp, copy.lkey, copy.addr, copy.length)
                     : set_sge_list(qp, 0, nullptr);
  }
  [[gnu::flatten]] static void set_inline(ibv_qp_ex* qp, void* address, size_t length) {
    const ibv_data_buf buffer{address, length};
    set_inline_list(qp, 1, &buffer);
  }
  static void set_ud_address(ibv_qp_ex* qp, ibv_ah* ah, uint32_t qp_num, uint32_t qkey) {
    if constexpr (F != Format::kUd) return not_offered(qp);
    batch(qp).set_destination(queue(qp), {.wr = {.ud = {ah, qp_num, qkey}}});
  }

  static void offer_builders(RdmaQp& qp) {
    qp.wr_start = qp.send_queue().shared() ? start<true> : start<false>;
    qp.wr_complete = complete;
    qp.wr_abort = abort;
    qp.wr_send = build<IBV_WR_SEND>;
    qp.wr_send_imm = build<IBV_WR_SEND_WITH_IMM>;
    qp.wr_send_inv = build<IBV_WR_SEND_WITH_INV>;
    qp.wr_rdma_write = build<IBV_WR_RDMA_WRITE>;
    qp.wr_rdma_write_imm = build<IBV_WR_RDMA_WRITE_WITH_IMM>;
    qp.wr_rdma_read = build<IBV_WR_RDMA_READ>;
    qp.wr_local_inv = local_inv;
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
  qp.post_recv = qp.verbs()->srq ? refuse_receives : post_receives;
  for_format(qp.format(), [&](auto sends) {
    qp.post_send = qp.verbs()->srq ? sends.post_beside_srq : sends.post;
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
