/* SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB */
/* Direct verbs for the Microsoft Azure Network Adapter; see manadv(7).
 * Functions that return int give 0 or a positive errno; the others give NULL and set errno. */
#ifndef MANADV_H
#define MANADV_H

#include <infiniband/verbs.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Ethernet queues whose data path the application runs itself (MANA_1.0). */

enum manadv_set_ctx_attr_type {
  MANADV_CTX_ATTR_BUF_ALLOCATORS = 0,
};

/* alloc returns zeroed, page-aligned memory. */
struct manadv_ctx_allocators {
  void* (*alloc)(size_t size, void* priv_data);
  void (*free)(void* ptr, void* priv_data);
  void* data;
};

int manadv_set_context_attr(struct ibv_context* context, enum manadv_set_ctx_attr_type type,
                            void* attr);

struct manadv_qp {
  void* sq_buf;
  uint32_t sq_count;
  uint32_t sq_size;
  uint32_t sq_id;
  uint32_t tx_vp_offset;
  void* db_page;
};

struct manadv_cq {
  void* buf;
  uint32_t count;
  uint32_t cq_id;
};

struct manadv_rwq {
  void* buf;
  uint32_t count;
  uint32_t size;
  uint32_t wq_id;
  void* db_page;
};

struct manadv_pd {
  uint32_t pdn;
};

struct manadv_obj {
  struct {
    struct ibv_qp* in;
    struct manadv_qp* out;
  } qp;
  struct {
    struct ibv_cq* in;
    struct manadv_cq* out;
  } cq;
  struct {
    struct ibv_wq* in;
    struct manadv_rwq* out;
  } rwq;
  struct {
    struct ibv_pd* in;
    struct manadv_pd* out;
  } pd;
};

enum manadv_obj_type {
  MANADV_OBJ_QP = 1 << 0,
  MANADV_OBJ_CQ = 1 << 1,
  MANADV_OBJ_RWQ = 1 << 2,
  MANADV_OBJ_PD = 1 << 3,
};

/* Fills the `out` of each member that the mask obj_type selects, and touches no other. */
int manadv_init_obj(struct manadv_obj* obj, uint64_t obj_type);

/* Protection domain numbers (MANA_1.1). */

enum {
  MANADV_PD_FLAGS_SHORT_PDN = 1 << 0,
};

struct ibv_pd* manadv_alloc_pd(struct ibv_context* context, uint32_t flags);

/* Fast registration (MANA_FMR_1.0). It needs a PROPOSED kernel interface that no released kernel
 * has. Without it every call gives EOPNOTSUPP, and EPERM where the caller lacks the privilege.
 *
 * One I/O maps an FMR, posts the registration, hands out the key, and ends with IBV_WR_LOCAL_INV
 * of that rkey or with the peer's IBV_WR_SEND_WITH_INV. None of these makes a system call. */

struct manadv_fmr_caps {
  uint32_t max_pages; /* of one FMR */
  uint32_t page_size;
  uint64_t reserved[3];
};

/* 0 if fast registration is available. caps may be NULL. */
int manadv_query_fmr(struct ibv_context* context, struct manadv_fmr_caps* caps);

/* A PD for FMRs, the MRs that they map and the RC QPs that register them. ibv_dealloc_pd frees it.
 */
struct ibv_pd* manadv_alloc_fmr_pd(struct ibv_context* context);

/* Read-only. The keys, iova and length are those of the latest manadv_map_fmr. */
struct manadv_fmr {
  struct ibv_pd* pd;
  uint32_t max_pages;
  uint32_t lkey;
  uint32_t rkey;
  uint32_t length;
  uint64_t iova;
};

struct manadv_fmr* manadv_alloc_fmr(struct ibv_pd* pd, uint32_t max_pages);

/* Kills the keys. EBUSY while a posted registration has not completed. */
int manadv_free_fmr(struct manadv_fmr* fmr);

/* Bytes of an MR from ibv_reg_mr in the FMR's PD; addr is their address in this process. */
struct manadv_fmr_range {
  struct ibv_mr* mr;
  void* addr;
  size_t length;
};

/* Prepares the next registration: the ranges, joined, will appear at iova under fresh keys.
 *
 * Only the first range may start, and only the last may end, inside a page; iova has the same
 * offset in its page as the first range. access is a mask of IBV_ACCESS_LOCAL_WRITE, REMOTE_WRITE
 * and REMOTE_READ, and writing needs MRs with IBV_ACCESS_LOCAL_WRITE. The MRs cannot be
 * deregistered until the key is invalidated.
 *
 * No ranges at all unmaps the FMR: it undoes a mapping that was not posted, and kills a key that
 * may be valid, which takes system calls. Do this after a flush, when the key's state is unknown.
 *
 * EINVAL  a hole, an empty range, one outside its MR or PD, more than max_pages, bad iova or access
 * EBUSY   the last registration has not completed, or no invalidation has been posted or received
 * A failure leaves the FMR with no mapping to post; a registration already posted is untouched. */
int manadv_map_fmr(struct manadv_fmr* fmr, const struct manadv_fmr_range* ranges,
                   uint32_t num_ranges, uint64_t iova, unsigned int access);

#define MANADV_WR_REG_FMR IBV_WR_DRIVER1
#define MANADV_WC_REG_FMR IBV_WC_DRIVER1

/* Makes wr the registration of what manadv_map_fmr prepared, for ibv_post_send alone or in a list.
 * The caller sets wr_id, next and send_flags. Later requests of the QP may use the keys at once.
 * Posting gives EINVAL if the FMR has no unposted mapping or belongs to another PD than the QP. */
static inline void manadv_set_reg_fmr_wr(struct ibv_send_wr* wr, struct manadv_fmr* fmr) {
  wr->opcode = MANADV_WR_REG_FMR;
  wr->sg_list = NULL;
  wr->num_sge = 0;
  wr->wr.rdma.remote_addr = (uintptr_t)fmr;
}

/* The same between ibv_wr_start and ibv_wr_complete, which reports any error. */
void manadv_wr_reg_fmr(struct ibv_qp_ex* qp, struct manadv_fmr* fmr);

#ifdef __cplusplus
}
#endif

#endif
