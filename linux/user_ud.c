// SPDX-License-Identifier: GPL-2.0-only
/*
 * UD QPs and address handles for userspace. Once they exist, the code for the
 * kernel's own modifies and destroys them.
 */

#include "mana_ib.h"

int mana_ib_create_user_ud_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *attr,
			      struct ib_udata *udata)
{
	struct mana_ib_ucontext *ucontext =
		rdma_udata_to_drv_context(udata, struct mana_ib_ucontext, ibucontext);
	struct mana_ib_qp *qp = container_of(ibqp, struct mana_ib_qp, ibqp);
	struct mana_ib_dev *mdev = to_mana_dev(ibqp->device);
	struct mana_ib_queue *queues = qp->ud_qp.queues;
	struct mana_ib_create_ud_qp_resp resp = {};
	struct mana_ib_create_ud_qp ucmd;
	int err, pinned;

	if (!mana_ib_user_fmr_enabled(mdev) || attr->qp_type != IB_QPT_UD)
		return -EOPNOTSUPP;

	/* With an indirection table the core passes no receive CQ. */
	if (!attr->send_cq || !attr->recv_cq)
		return -EINVAL;

	err = ib_copy_validate_udata_in_cm(udata, ucmd, reserved, 0);
	if (err)
		return err;

	for (pinned = 0; pinned < MANA_UD_QUEUE_TYPE_MAX; pinned++) {
		err = mana_ib_create_queue(mdev, ucmd.queue_buf[pinned], ucmd.queue_size[pinned],
					   &queues[pinned]);
		if (err)
			goto unpin;
	}

	err = mana_ib_gd_create_ud_qp(mdev, qp, attr, ucontext->doorbell, IB_QPT_UD);
	if (err)
		goto unpin;

	ibqp->qp_num = queues[MANA_UD_RECV_QUEUE].id;
	qp->port = attr->port_num;

	/* The kernel never polls this QP, but destroying it unlinks it from its CQs. */
	INIT_LIST_HEAD(&qp->cq_send_list);
	INIT_LIST_HEAD(&qp->cq_recv_list);

	resp.queue_id[MANA_UD_SEND_QUEUE] = queues[MANA_UD_SEND_QUEUE].id;
	resp.queue_id[MANA_UD_RECV_QUEUE] = queues[MANA_UD_RECV_QUEUE].id;
	err = ib_respond_udata(udata, resp);
	if (err)
		goto destroy;

	err = mana_table_store_qp(mdev, qp);
	if (err)
		goto destroy;

	return 0;

destroy:
	mana_ib_gd_destroy_ud_qp(mdev, qp);
unpin:
	while (pinned--)
		mana_ib_destroy_queue(mdev, &queues[pinned]);
	return err;
}

/*
 * The process builds the address vector itself, and lacks only the MAC that the
 * core has resolved. So this handle has no vector of the kernel's.
 */
int mana_ib_create_user_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *attr,
			   struct ib_udata *udata)
{
	struct mana_ib_create_ah_resp resp = {};
	int err;

	err = ib_is_udata_in_empty(udata);
	if (err)
		return err;

	if (attr->ah_attr->type != RDMA_AH_ATTR_TYPE_ROCE)
		return -EINVAL;

	memcpy(resp.dest_mac, attr->ah_attr->roce.dmac, sizeof(resp.dest_mac));
	return ib_respond_udata(udata, resp);
}
