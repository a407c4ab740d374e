// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fast-registration regions (FMRs) for userspace.
 *
 * A process registers an FMR by itself, with a work request that points to a
 * list of DMA addresses. The adapter trusts that list, so the process can reach
 * all memory that the adapter can, and needs the privilege for /dev/mem.
 *
 * The kernel never learns which pages an FMR maps. While the process lives, it
 * must keep them registered. When its context ends, for whatever reason, all
 * its FMRs are killed before the first MR is unpinned.
 *
 * Nothing here has a lock of its own. The uverbs core holds each object that a
 * method names, and runs no method while it cleans up a context.
 */

#include <linux/capability.h>
#include <linux/moduleparam.h>
#include <linux/security.h>
#include <rdma/uverbs_std_types.h>
#include <rdma/uverbs_types.h>

#include "mana_ib.h"

#define UVERBS_MODULE_NAME mana_ib
#include <rdma/uverbs_named_ioctl.h>

/* A page table has 4096 bytes, of which the last 64 describe the region. */
#define MANA_FMR_MAX_PAGES	504

#define MANA_FW_MR_TYPE_FMR	3

/* GDMA_CREATE_MR, as the firmware reads it for that type */
struct mana_create_fmr_req {
	struct gdma_req_hdr hdr;
	u64 pd_handle;
	u32 mr_type;
	u32 reserved1;
	u32 page_size;	/* 0 is 4 KiB */
	u32 max_pages;
	u64 reserved2[3];
}; /* HW DATA */

struct mana_ib_fmr {
	struct ib_pd *pd;
	mana_handle_t handle;	/* INVALID_MANA_HANDLE once it is dead */
};

static bool user_fmr;
module_param(user_fmr, bool, 0444);
MODULE_PARM_DESC(user_fmr,
		 "Offer userspace UD QPs and, with CAP_SYS_RAWIO, fast registration (default: no)");

bool mana_ib_user_fmr_enabled(struct mana_ib_dev *mdev)
{
	return user_fmr && mana_ib_is_rnic(mdev) &&
	       mana_ib_fw_has(mdev, MANA_FW_EXTENDED_WQE | MANA_FW_SQ_POW2);
}

int mana_ib_check_fmr_access(struct mana_ib_dev *mdev)
{
	if (!mana_ib_user_fmr_enabled(mdev))
		return -EOPNOTSUPP;
	if (!capable(CAP_SYS_RAWIO))
		return -EPERM;
	return security_locked_down(LOCKDOWN_PCI_ACCESS);
}

static bool mana_ib_is_fmr_pd(struct ib_pd *ibpd)
{
	return container_of(ibpd, struct mana_ib_pd, ibpd)->allows_fmr;
}

static int mana_ib_gd_create_fmr(struct ib_pd *ibpd, u32 max_pages,
				 struct gdma_create_mr_response *resp)
{
	struct mana_create_fmr_req req = {
		.pd_handle = container_of(ibpd, struct mana_ib_pd, ibpd)->pd_handle,
		.mr_type = MANA_FW_MR_TYPE_FMR,
		.max_pages = max_pages,
	};

	BUILD_BUG_ON(sizeof(req) != sizeof(struct gdma_create_mr_request));
	mana_gd_init_req_hdr(&req.hdr, GDMA_CREATE_MR, sizeof(req), sizeof(*resp));
	req.hdr.req.msg_version = GDMA_MESSAGE_V2;

	return mana_gd_send_request(mdev_to_gc(to_mana_dev(ibpd->device)),
				    sizeof(req), &req, sizeof(*resp), resp);
}

/* After a success no key of the FMR works. After a failure any of them may. */
static int mana_ib_kill_fmr(struct mana_ib_fmr *fmr)
{
	int err;

	if (fmr->handle == INVALID_MANA_HANDLE)
		return 0;

	err = mana_ib_gd_destroy_mr(to_mana_dev(fmr->pd->device), fmr->handle);
	if (err)
		return err;

	fmr->handle = INVALID_MANA_HANDLE;
	return 0;
}

static int mana_ib_free_fmr(struct ib_uobject *uobj, enum rdma_remove_reason why,
			    struct uverbs_attr_bundle *attrs)
{
	struct mana_ib_fmr *fmr = uobj->object;
	int err;

	err = mana_ib_kill_fmr(fmr);
	if (err)
		return err;

	atomic_dec(&fmr->pd->usecnt);
	kfree(fmr);
	return 0;
}

/*
 * The core destroys a context's objects newest first, so an MR may go before
 * an FMR that maps it, and dereg_mr() cannot tell this from a user's request.
 * But the core calls us before each of its passes, on close and on removal of
 * the device, with hw_destroy_rwsem held for writing. An FMR can map the MRs of
 * any PD, so all FMRs must go.
 */
static void mana_ib_kill_all_fmrs(struct ib_uverbs_file *ufile)
{
	struct ib_uobject *uobj;
	bool survived = false;

	list_for_each_entry(uobj, &ufile->uobjects, list) {
		if (uobj_get_object_id(uobj) == MANA_IB_OBJECT_FMR &&
		    mana_ib_kill_fmr(uobj->object))
			survived = true;
	}
	to_mana_ucontext(ufile->ucontext)->fmr_survived = survived;
}

/* Pages that the adapter may still reach are leaked rather than unpinned. */
bool mana_ib_mr_held_by_fmr(struct ib_mr *ibmr)
{
	return ibmr->uobject && to_mana_ucontext(ibmr->uobject->context)->fmr_survived;
}

static int UVERBS_HANDLER(MANA_IB_METHOD_FMR_QUERY)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *ibctx = ib_uverbs_get_ucontext(attrs);
	struct mana_ib_query_fmr_resp resp = {
		.magic = MANA_IB_FMR_MAGIC,
		.version = MANA_IB_FMR_VERSION,
		.flags = MANA_IB_FMR_UD,
		.max_pages = MANA_FMR_MAX_PAGES,
	};
	struct mana_ib_dev *mdev;

	if (IS_ERR(ibctx))
		return PTR_ERR(ibctx);

	mdev = to_mana_dev(ibctx->device);
	if (!mana_ib_user_fmr_enabled(mdev))
		return -EOPNOTSUPP;

	if (!mana_ib_check_fmr_access(mdev))
		resp.flags |= MANA_IB_FMR_DIRECT_ALLOWED;
	if (mana_ib_fw_has(mdev, MANA_FW_FMR_IN_OOB))
		resp.flags |= MANA_IB_FMR_OOB_IN_SGL;
	resp.page_size_cap = mdev->adapter_caps.page_size_cap;

	return uverbs_copy_to_struct_or_zero(attrs, MANA_IB_ATTR_FMR_QUERY_RESP,
					     &resp, sizeof(resp));
}

static int UVERBS_HANDLER(MANA_IB_METHOD_FMR_ALLOC)(struct uverbs_attr_bundle *attrs)
{
	struct ib_uobject *uobj = uverbs_attr_get_uobject(attrs, MANA_IB_ATTR_FMR_ALLOC_HANDLE);
	struct ib_pd *ibpd = uverbs_attr_get_obj(attrs, MANA_IB_ATTR_FMR_ALLOC_PD_HANDLE);
	struct gdma_create_mr_response resp = {};
	struct mana_ib_fmr *fmr;
	u32 max_pages;
	int err;

	err = mana_ib_check_fmr_access(to_mana_dev(ibpd->device));
	if (err)
		return err;

	err = uverbs_copy_from(&max_pages, attrs, MANA_IB_ATTR_FMR_ALLOC_MAX_PAGES);
	if (err)
		return err;

	if (!mana_ib_is_fmr_pd(ibpd) || !max_pages || max_pages > MANA_FMR_MAX_PAGES)
		return -EINVAL;

	fmr = kzalloc_obj(*fmr);
	if (!fmr)
		return -ENOMEM;

	err = mana_ib_gd_create_fmr(ibpd, max_pages, &resp);
	if (err) {
		kfree(fmr);
		return err;
	}

	fmr->pd = ibpd;
	fmr->handle = resp.mr_handle;
	atomic_inc(&ibpd->usecnt);

	/* From here on the core calls mana_ib_free_fmr() if we fail. */
	uobj->object = fmr;
	uverbs_finalize_uobj_create(attrs, MANA_IB_ATTR_FMR_ALLOC_HANDLE);

	err = uverbs_copy_to(attrs, MANA_IB_ATTR_FMR_ALLOC_RESP_LKEY,
			     &resp.lkey, sizeof(resp.lkey));
	if (err)
		return err;

	return uverbs_copy_to(attrs, MANA_IB_ATTR_FMR_ALLOC_RESP_RKEY,
			      &resp.rkey, sizeof(resp.rkey));
}

/*
 * The caller has checked the range. A large MR takes many calls, so whole
 * segments are skipped, which the block iterator cannot do.
 */
static void mana_ib_list_pages(struct ib_umem *umem, u64 first, u64 *addrs, size_t count)
{
	u64 offset = round_down(ib_umem_offset(umem), MANA_PAGE_SIZE) + first * MANA_PAGE_SIZE;
	struct scatterlist *sg;
	unsigned int i;

	for_each_sgtable_dma_sg(&umem->sgt_append.sgt, sg, i) {
		for (; offset < sg_dma_len(sg); offset += MANA_PAGE_SIZE) {
			*addrs++ = sg_dma_address(sg) + offset;
			if (!--count)
				return;
		}
		offset -= sg_dma_len(sg);
	}
}

static int UVERBS_HANDLER(MANA_IB_METHOD_MR_PAGES)(struct uverbs_attr_bundle *attrs)
{
	struct ib_mr *ibmr = uverbs_attr_get_obj(attrs, MANA_IB_ATTR_MR_PAGES_HANDLE);
	size_t size = uverbs_attr_get_len(attrs, MANA_IB_ATTR_MR_PAGES_RESP_ADDRS);
	struct ib_umem *umem = container_of(ibmr, struct mana_ib_mr, ibmr)->umem;
	size_t count = size / sizeof(u64);
	u64 first, pages, *addrs;
	int err;

	err = mana_ib_check_fmr_access(to_mana_dev(ibmr->device));
	if (err)
		return err;

	err = uverbs_copy_from(&first, attrs, MANA_IB_ATTR_MR_PAGES_FIRST);
	if (err)
		return err;

	if (!mana_ib_is_fmr_pd(ibmr->pd) || !umem || umem->is_dmabuf)
		return -EINVAL;

	pages = DIV_ROUND_UP(umem->address % MANA_PAGE_SIZE + umem->length, MANA_PAGE_SIZE);
	if (size % sizeof(u64) || first > pages || count > pages - first)
		return -EINVAL;

	addrs = uverbs_zalloc(attrs, size);
	if (IS_ERR(addrs))
		return PTR_ERR(addrs);

	mana_ib_list_pages(umem, first, addrs, count);
	return uverbs_copy_to(attrs, MANA_IB_ATTR_MR_PAGES_RESP_ADDRS, addrs, size);
}

DECLARE_UVERBS_NAMED_METHOD(MANA_IB_METHOD_FMR_QUERY,
			    UVERBS_ATTR_PTR_OUT(MANA_IB_ATTR_FMR_QUERY_RESP,
						UVERBS_ATTR_STRUCT(struct mana_ib_query_fmr_resp,
								   page_size_cap),
						UA_MANDATORY));

DECLARE_UVERBS_NAMED_METHOD(MANA_IB_METHOD_FMR_ALLOC,
			    UVERBS_ATTR_IDR(MANA_IB_ATTR_FMR_ALLOC_HANDLE, MANA_IB_OBJECT_FMR,
					    UVERBS_ACCESS_NEW, UA_MANDATORY),
			    UVERBS_ATTR_IDR(MANA_IB_ATTR_FMR_ALLOC_PD_HANDLE, UVERBS_OBJECT_PD,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_IN(MANA_IB_ATTR_FMR_ALLOC_MAX_PAGES,
					       UVERBS_ATTR_TYPE(u32), UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(MANA_IB_ATTR_FMR_ALLOC_RESP_LKEY,
						UVERBS_ATTR_TYPE(u32), UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(MANA_IB_ATTR_FMR_ALLOC_RESP_RKEY,
						UVERBS_ATTR_TYPE(u32), UA_MANDATORY));

DECLARE_UVERBS_NAMED_METHOD_DESTROY(MANA_IB_METHOD_FMR_DESTROY,
				    UVERBS_ATTR_IDR(MANA_IB_ATTR_FMR_DESTROY_HANDLE,
						    MANA_IB_OBJECT_FMR,
						    UVERBS_ACCESS_DESTROY, UA_MANDATORY));

DECLARE_UVERBS_NAMED_METHOD(MANA_IB_METHOD_MR_PAGES,
			    UVERBS_ATTR_IDR(MANA_IB_ATTR_MR_PAGES_HANDLE, UVERBS_OBJECT_MR,
					    UVERBS_ACCESS_READ, UA_MANDATORY),
			    UVERBS_ATTR_PTR_IN(MANA_IB_ATTR_MR_PAGES_FIRST,
					       UVERBS_ATTR_TYPE(u64), UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(MANA_IB_ATTR_MR_PAGES_RESP_ADDRS,
						UVERBS_ATTR_SIZE(sizeof(u64), sizeof(u64) *
								 MANA_IB_MR_PAGES_PER_CALL),
						UA_MANDATORY));

DECLARE_UVERBS_NAMED_OBJECT(MANA_IB_OBJECT_FMR,
			    UVERBS_TYPE_ALLOC_IDR(mana_ib_free_fmr),
			    &UVERBS_METHOD(MANA_IB_METHOD_FMR_QUERY),
			    &UVERBS_METHOD(MANA_IB_METHOD_FMR_ALLOC),
			    &UVERBS_METHOD(MANA_IB_METHOD_FMR_DESTROY),
			    &UVERBS_METHOD(MANA_IB_METHOD_MR_PAGES));

static const struct uapi_definition mana_ib_user_fmr_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MANA_IB_OBJECT_FMR),
	{},
};

static const struct ib_device_ops mana_ib_user_fmr_ops = {
	.create_user_ah = mana_ib_create_user_ah,
	.ufile_hw_cleanup = mana_ib_kill_all_fmrs,
};

/* The methods exist on every device, so that one that is not enabled can say so. */
void mana_ib_user_fmr_init(struct mana_ib_dev *mdev)
{
	mdev->ib_dev.driver_def = mana_ib_user_fmr_defs;
	if (mana_ib_user_fmr_enabled(mdev))
		ib_set_device_ops(&mdev->ib_dev, &mana_ib_user_fmr_ops);
}

/*
 * The flag is how a provider learns that the firmware has the extended format.
 * Users in the kernel that it attracts still find no RC QP.
 */
void mana_ib_user_fmr_query_device(struct mana_ib_dev *mdev, struct ib_device_attr *props)
{
	if (!mana_ib_user_fmr_enabled(mdev))
		return;

	props->device_cap_flags |= IB_DEVICE_MEM_MGT_EXTENSIONS;
	props->max_send_sge = min_t(u32, props->max_send_sge, MANA_FIXED_WQE_MAX_SGE);
}
