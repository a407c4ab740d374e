/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What Linux 7.4 added to the ABI of RC QPs, for a kernel that lacks it.
 */

#ifndef _MANA_IB_RC_EXT_H_
#define _MANA_IB_RC_EXT_H_

/* In mana_ib_alloc_ucontext_resp.comp_mask */
#define MANA_IB_UCNTX_RC_EXT_SUPPORT		BIT(1)
#define MANA_IB_UCNTX_RC_SQ_POW2_SUPPORT	BIT(2)

/* In mana_ib_create_rc_qp_ext.comp_mask */
#define MANA_IB_RC_QP_FIXED_WQE			BIT(0)
#define MANA_IB_RC_MMQ_CREATE			BIT(1)

struct mana_ib_create_rc_qp_ext {
	struct mana_ib_create_rc_qp base;
	__aligned_u64 mmq_buf;
	__u32 mmq_size;
	__u32 comp_mask;
};

struct mana_ib_create_rc_qp_ext_resp {
	struct mana_ib_create_rc_qp_resp base;
	__u32 mmq_id;
	__u32 reserved;
};

u64 mana_ib_rc_ext_support(struct mana_ib_dev *mdev);
int mana_ib_create_rc_qp_ext(struct ib_qp *ibqp, struct ib_qp_init_attr *attr,
			     struct ib_udata *udata);

#endif
