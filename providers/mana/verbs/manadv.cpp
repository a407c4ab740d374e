// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// The functions of <infiniband/manadv.h>.
#include "providers/mana/datapath/base/c_enum.h"
#include "providers/mana/verbs/memory/fmr.h"
#include "providers/mana/verbs/provider.h"
#include "providers/mana/verbs/qp/datagram_qp.h"
#include "providers/mana/verbs/qp/ethernet.h"
#include "providers/mana/verbs/qp/posting.h"

#define MANA_EXPORT extern "C" [[gnu::visibility("default")]]

namespace mana {
namespace {

int check_fmrs(ibv_context* context) {
  if (!is_ours(context)) return EOPNOTSUPP;
  const int error = Context::of(context).abilities().fmr_error;
  if (error == 0) return 0;
  return refuse(context, error,
                error == EPERM ? "FMRs need CAP_SYS_RAWIO"
                               : "FMRs need a proposed interface that this kernel lacks");
}

int check_pd_flags(ibv_context* context, uint32_t flags) {
  if (!is_ours(context)) return EOPNOTSUPP;
  if (flags & ~MANADV_PD_FLAGS_SHORT_PDN) return refuse(context, EINVAL, "unknown PD flags");
  if (flags && !Context::of(context).abilities().pd_numbers) {
    return refuse(context, EOPNOTSUPP, "this kernel has no PD numbers");
  }
  return 0;
}

ibv_pd* alloc_pd_unless(int error, ibv_context* context, uint32_t flags) {
  if (error == 0) return create<Pd>(context, [&](Pd& pd) { return pd.open(context, flags); });
  errno = error;
  return nullptr;
}

template <class Pair>
int check_pair(const Pair& pair) {
  if (!pair.in || !pair.out) return EINVAL;
  return is_ours(pair.in->context) ? 0 : EOPNOTSUPP;
}

}  // namespace

MANA_EXPORT int manadv_set_context_attr(ibv_context* context, manadv_set_ctx_attr_type type,
                                        void* attr) {
  if (!is_ours(context)) return EOPNOTSUPP;
  if (integer_of(type) != MANADV_CTX_ATTR_BUF_ALLOCATORS) {
    return refuse(context, EOPNOTSUPP, "unknown context attribute");
  }
  if (!attr) return refuse(context, EINVAL, "the allocators are null");
  Context::of(context).set_allocators(*static_cast<const manadv_ctx_allocators*>(attr));
  return 0;
}

MANA_EXPORT int manadv_init_obj(manadv_obj* obj, uint64_t obj_type) {
  if (obj_type & ~uint64_t{MANADV_OBJ_QP | MANADV_OBJ_CQ | MANADV_OBJ_RWQ | MANADV_OBJ_PD}) {
    return EINVAL;
  }
  if (obj_type & MANADV_OBJ_QP) {
    if (const int error = check_pair(obj->qp)) return error;
    if (!Qp::of(obj->qp.in).ethernet()) {
      return refuse(obj->qp.in->context, EINVAL, "only a raw QP's ring is the application's");
    }
    *obj->qp.out = EthernetQp::of(obj->qp.in).describe();
  }
  if (obj_type & MANADV_OBJ_CQ) {
    if (const int error = check_pair(obj->cq)) return error;
    *obj->cq.out = Cq::of(obj->cq.in).describe();
  }
  if (obj_type & MANADV_OBJ_RWQ) {
    if (const int error = check_pair(obj->rwq)) return error;
    *obj->rwq.out = describe_wq(obj->rwq.in);
  }
  if (obj_type & MANADV_OBJ_PD) {
    if (const int error = check_pair(obj->pd)) return error;
    obj->pd.out->pdn = Pd::of(obj->pd.in).kernel_pd().number();
  }
  return 0;
}

MANA_EXPORT ibv_pd* manadv_alloc_pd(ibv_context* context, uint32_t flags) {
  return alloc_pd_unless(check_pd_flags(context, flags), context,
                         flags ? uapi::PdCommand::kShortPdn : 0);
}

MANA_EXPORT int manadv_query_fmr(ibv_context* context, manadv_fmr_caps* caps) {
  if (const int error = check_fmrs(context)) return error;
  if (caps) *caps = {Context::of(context).abilities().max_fmr_pages, gdma::kPageBytes};
  return 0;
}

MANA_EXPORT ibv_pd* manadv_alloc_fmr_pd(ibv_context* context) {
  return alloc_pd_unless(check_fmrs(context), context, uapi::proposed::kFmrPd);
}

MANA_EXPORT manadv_fmr* manadv_alloc_fmr(ibv_pd* pd, uint32_t max_pages) {
  if (const int error = pd ? check_fmrs(pd->context) : EINVAL) {
    errno = error;
    return nullptr;
  }
  return create<Fmr>(
      pd->context, [&](Fmr& fmr) { return fmr.open(max_pages); }, pd);
}

MANA_EXPORT int manadv_free_fmr(manadv_fmr* fmr) {
  return fmr ? dispose_unless(Fmr::of(fmr).close(), Fmr::of(fmr)) : EINVAL;
}

MANA_EXPORT int manadv_map_fmr(manadv_fmr* fmr, const manadv_fmr_range* ranges, uint32_t num_ranges,
                               uint64_t iova, unsigned access) {
  return fmr ? Fmr::of(fmr).map({ranges, num_ranges}, iova, access) : EINVAL;
}

MANA_EXPORT void manadv_wr_reg_fmr(ibv_qp_ex* qp, manadv_fmr* fmr) {
  if (!is_ours(qp->qp_base.context)) return;
  if (DatagramQp::is(&qp->qp_base)) return DatagramQp::of(&qp->qp_base).batch().spoil(EINVAL);
  build_registration(RdmaQp::of(qp), fmr);
}

}  // namespace mana
