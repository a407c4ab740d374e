// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// What released programs have compiled in. It is built against our header, and against Microsoft's
// to show that the figures are right. A change that fails here breaks those programs.
#include <stddef.h>

#include MANADV_HEADER

#define SIZE(type, bytes) _Static_assert(sizeof(struct type) == (bytes), #type)
#define MEMBER(type, member, offset, member_type)                                              \
  _Static_assert(                                                                              \
      offsetof(struct type, member) == (offset) &&                                             \
          __builtin_types_compatible_p(__typeof__(((struct type*)NULL)->member), member_type), \
      #type "::" #member)
#define VALUE(name, value) _Static_assert((name) == (value), #name)
#define FUNCTION(name, type) \
  _Static_assert(__builtin_types_compatible_p(__typeof__(name), type), #name)

SIZE(manadv_ctx_allocators, 24);
MEMBER(manadv_ctx_allocators, alloc, 0, void* (*)(size_t, void*));
MEMBER(manadv_ctx_allocators, free, 8, void (*)(void*, void*));
MEMBER(manadv_ctx_allocators, data, 16, void*);

SIZE(manadv_qp, 32);
MEMBER(manadv_qp, sq_buf, 0, void*);
MEMBER(manadv_qp, sq_count, 8, uint32_t);
MEMBER(manadv_qp, sq_size, 12, uint32_t);
MEMBER(manadv_qp, sq_id, 16, uint32_t);
MEMBER(manadv_qp, tx_vp_offset, 20, uint32_t);
MEMBER(manadv_qp, db_page, 24, void*);

SIZE(manadv_cq, 16);
MEMBER(manadv_cq, buf, 0, void*);
MEMBER(manadv_cq, count, 8, uint32_t);
MEMBER(manadv_cq, cq_id, 12, uint32_t);

SIZE(manadv_rwq, 32);
MEMBER(manadv_rwq, buf, 0, void*);
MEMBER(manadv_rwq, count, 8, uint32_t);
MEMBER(manadv_rwq, size, 12, uint32_t);
MEMBER(manadv_rwq, wq_id, 16, uint32_t);
MEMBER(manadv_rwq, db_page, 24, void*);

SIZE(manadv_pd, 4);
MEMBER(manadv_pd, pdn, 0, uint32_t);

SIZE(manadv_obj, 64);
MEMBER(manadv_obj, qp.in, 0, struct ibv_qp*);
MEMBER(manadv_obj, qp.out, 8, struct manadv_qp*);
MEMBER(manadv_obj, cq.in, 16, struct ibv_cq*);
MEMBER(manadv_obj, cq.out, 24, struct manadv_cq*);
MEMBER(manadv_obj, rwq.in, 32, struct ibv_wq*);
MEMBER(manadv_obj, rwq.out, 40, struct manadv_rwq*);
MEMBER(manadv_obj, pd.in, 48, struct ibv_pd*);
MEMBER(manadv_obj, pd.out, 56, struct manadv_pd*);

VALUE(MANADV_CTX_ATTR_BUF_ALLOCATORS, 0);
VALUE(MANADV_OBJ_QP, 1);
VALUE(MANADV_OBJ_CQ, 2);
VALUE(MANADV_OBJ_RWQ, 4);
VALUE(MANADV_OBJ_PD, 8);
VALUE(MANADV_PD_FLAGS_SHORT_PDN, 1);

FUNCTION(manadv_set_context_attr, int(struct ibv_context*, enum manadv_set_ctx_attr_type, void*));
FUNCTION(manadv_init_obj, int(struct manadv_obj*, uint64_t));
FUNCTION(manadv_alloc_pd, struct ibv_pd*(struct ibv_context*, uint32_t));

#ifdef MANADV_HEADER_IS_OURS

SIZE(manadv_fmr_caps, 32);
MEMBER(manadv_fmr_caps, max_pages, 0, uint32_t);
MEMBER(manadv_fmr_caps, page_size, 4, uint32_t);

SIZE(manadv_fmr, 32);
MEMBER(manadv_fmr, pd, 0, struct ibv_pd*);
MEMBER(manadv_fmr, max_pages, 8, uint32_t);
MEMBER(manadv_fmr, lkey, 12, uint32_t);
MEMBER(manadv_fmr, rkey, 16, uint32_t);
MEMBER(manadv_fmr, length, 20, uint32_t);
MEMBER(manadv_fmr, iova, 24, uint64_t);

SIZE(manadv_fmr_range, 24);
MEMBER(manadv_fmr_range, mr, 0, struct ibv_mr*);
MEMBER(manadv_fmr_range, addr, 8, void*);
MEMBER(manadv_fmr_range, length, 16, size_t);

VALUE(MANADV_WR_REG_FMR, 11);
VALUE(MANADV_WC_REG_FMR, 135);

FUNCTION(manadv_query_fmr, int(struct ibv_context*, struct manadv_fmr_caps*));
FUNCTION(manadv_alloc_fmr_pd, struct ibv_pd*(struct ibv_context*));
FUNCTION(manadv_alloc_fmr, struct manadv_fmr*(struct ibv_pd*, uint32_t));
FUNCTION(manadv_free_fmr, int(struct manadv_fmr*));
FUNCTION(manadv_map_fmr,
         int(struct manadv_fmr*, const struct manadv_fmr_range*, uint32_t, uint64_t, unsigned int));
FUNCTION(manadv_wr_reg_fmr, void(struct ibv_qp_ex*, struct manadv_fmr*));

#endif
