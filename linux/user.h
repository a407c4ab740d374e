/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the rest of mana_ib calls in user_fmr.c and user_ud.c. It is included
 * at the end of mana_ib.h.
 */

#ifndef _MANA_IB_USER_H_
#define _MANA_IB_USER_H_

#include "mana_user_abi.h"

/* Bits of adapter_caps.feature_flags */
#define MANA_FW_MSN_IN_WQE	BIT_ULL(7)
#define MANA_FW_FMR_IN_OOB	BIT_ULL(8)
#define MANA_FW_EXTENDED_WQE	BIT_ULL(9)
#define MANA_FW_SQ_POW2		BIT_ULL(14)

/* In the flags of GDMA_CREATE_PD */
#define MANA_FW_PD_ALLOW_FMR	BIT(1)

/* More SGEs than these do not fit into a WQE of the extended format. */
#define MANA_FIXED_WQE_MAX_SGE	29U

static inline struct mana_ib_dev *to_mana_dev(struct ib_device *ibdev)
{
	return container_of(ibdev, struct mana_ib_dev, ib_dev);
}

static inline struct mana_ib_ucontext *to_mana_ucontext(struct ib_ucontext *ibctx)
{
	return container_of(ibctx, struct mana_ib_ucontext, ibucontext);
}

static inline bool mana_ib_fw_has(struct mana_ib_dev *mdev, u64 features)
{
	return (mdev->adapter_caps.feature_flags & features) == features;
}

bool mana_ib_user_fmr_enabled(struct mana_ib_dev *mdev);
void mana_ib_user_fmr_init(struct mana_ib_dev *mdev);
void mana_ib_user_fmr_query_device(struct mana_ib_dev *mdev, struct ib_device_attr *props);
int mana_ib_check_fmr_access(struct mana_ib_dev *mdev);
bool mana_ib_mr_held_by_fmr(struct ib_mr *ibmr);

int mana_ib_create_user_ud_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *attr,
			      struct ib_udata *udata);
int mana_ib_create_user_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *attr,
			   struct ib_udata *udata);

/* These two are the driver's own, and were static. */
int mana_ib_gd_destroy_mr(struct mana_ib_dev *dev, u64 mr_handle);
int mana_table_store_qp(struct mana_ib_dev *mdev, struct mana_ib_qp *qp);

#endif
