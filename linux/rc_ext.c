// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fixed-size WQEs and a memory-management queue (MMQ) for user RC QPs, with the
 * ABI of Linux 7.4. A driver that has them is built without this file.
 */

#include <linux/log2.h>

#include "mana_ib.h"

/* In the flags of MANA_IB_CREATE_RC_QP */
#define MANA_FW_RC_FIXED_WQE	BIT_ULL(3)
#define MANA_FW_RC_MSN_IN_WQE	BIT_ULL(4)

#define MANA_FIXED_WQE_OOB_SIZE	32

/* The queue behind each of the four slots of the command and the response */
static const enum mana_rc_queue_type mana_rc_slots[] = {
	MANA_RC_SEND_QUEUE_REQUESTER,
	MANA_RC_SEND_QUEUE_RESPONDER,
	MANA_RC_RECV_QUEUE_REQUESTER,
	MANA_RC_RECV_QUEUE_RESPONDER,
};

u64 mana_ib_rc_ext_support(struct mana_ib_dev *mdev)
{
	if (mana_ib_fw_has(mdev, MANA_FW_SQ_POW2))
		return MANA_IB_UCNTX_RC_EXT_SUPPORT | MANA_IB_UCNTX_RC_SQ_POW2_SUPPORT;
	return MANA_IB_UCNTX_RC_EXT_SUPPORT;
}

/* The provider must arrive at the same size, since nothing tells it. */
static u8 mana_ib_fixed_wqe_units(u32 max_sge)
{
	u64 size = sizeof(struct gdma_wqe) + MANA_FIXED_WQE_OOB_SIZE +
		   (u64)max_sge * sizeof(struct gdma_sge);

	/* A size beyond the field must stay one that the firmware refuses. */
	return min_t(u64, roundup_pow_of_two(DIV_ROUND_UP_ULL(size, GDMA_WQE_BU_SIZE)), U8_MAX);
}

static int mana_ib_pin_rc_queues(struct mana_ib_dev *mdev, struct mana_ib_queue *queues,
				 const struct mana_ib_create_rc_qp_ext *ucmd)
{
	int err, i;

	for (i = 0; i < ARRAY_SIZE(mana_rc_slots); i++) {
		err = mana_ib_create_queue(mdev, ucmd->base.queue_buf[i], ucmd->base.queue_size[i],
					   &queues[mana_rc_slots[i]]);
		if (err)
			return err;
	}

	if (!(ucmd->comp_mask & MANA_IB_RC_MMQ_CREATE))
		return 0;

	return mana_ib_create_queue(mdev, ucmd->mmq_buf, ucmd->mmq_size,
				    &queues[MANA_RC_SEND_QUEUE_FMR]);
}

int mana_ib_create_rc_qp_ext(struct ib_qp *ibqp, struct ib_qp_init_attr *attr,
			     struct ib_udata *udata)
{
	struct mana_ib_ucontext *ucontext =
		rdma_udata_to_drv_context(udata, struct mana_ib_ucontext, ibucontext);
	struct mana_ib_qp *qp = container_of(ibqp, struct mana_ib_qp, ibqp);
	struct mana_ib_dev *mdev = to_mana_dev(ibqp->device);
	struct mana_ib_queue *queues = qp->rc_qp.queues;
	struct mana_ib_create_rc_qp_ext_resp resp = {};
	struct mana_ib_create_rc_qp_ext ucmd;
	u64 flags = 0;
	int err, i;

	/* With an indirection table the core passes no receive CQ. */
	if (!attr->send_cq || !attr->recv_cq)
		return -EINVAL;

	err = ib_copy_validate_udata_in_cm(udata, ucmd, base,
					   MANA_IB_RC_QP_FIXED_WQE | MANA_IB_RC_MMQ_CREATE);
	if (err)
		return err;

	if (!(ucmd.comp_mask & MANA_IB_RC_MMQ_CREATE))
		flags |= MANA_RC_FLAG_NO_FMR;

	if (ucmd.comp_mask & MANA_IB_RC_QP_FIXED_WQE) {
		qp->rc_qp.fixed_wqe_units = mana_ib_fixed_wqe_units(attr->cap.max_send_sge);
		flags |= MANA_FW_RC_FIXED_WQE;
		if (mana_ib_fw_has(mdev, MANA_FW_MSN_IN_WQE))
			flags |= MANA_FW_RC_MSN_IN_WQE;
	}

	/* The core has zeroed the QP, and destroying a queue of zeroes does nothing. */
	BUILD_BUG_ON(GDMA_INVALID_DMA_REGION != 0);
	err = mana_ib_pin_rc_queues(mdev, queues, &ucmd);
	if (err)
		goto unpin;

	err = mana_ib_gd_create_rc_qp(mdev, qp, attr, ucontext->doorbell, flags);
	if (err)
		goto unpin;

	ibqp->qp_num = queues[MANA_RC_RECV_QUEUE_RESPONDER].id;
	qp->port = attr->port_num;

	for (i = 0; i < ARRAY_SIZE(mana_rc_slots); i++)
		resp.base.queue_id[i] = queues[mana_rc_slots[i]].id;
	resp.mmq_id = queues[MANA_RC_SEND_QUEUE_FMR].id;
	err = ib_respond_udata(udata, resp);
	if (err)
		goto destroy;

	err = mana_table_store_qp(mdev, qp);
	if (err)
		goto destroy;

	return 0;

destroy:
	mana_ib_gd_destroy_rnic_qp(mdev, qp);
unpin:
	for (i = 0; i < MANA_RC_QUEUE_TYPE_MAX; i++)
		mana_ib_destroy_queue(mdev, &queues[i]);
	return err;
}
