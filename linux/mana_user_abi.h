/* SPDX-License-Identifier: GPL-2.0-only WITH Linux-syscall-note */
/*
 * PROPOSED, and in no released kernel: fast registration and UD QPs for
 * userspace. The numbers are placeholders. In the kernel's tree this would be
 * part of include/uapi/rdma.
 */

#ifndef MANA_USER_ABI_H
#define MANA_USER_ABI_H

#include <linux/types.h>
#include <rdma/ib_user_ioctl_cmds.h>

/* In mana_ib_alloc_pd.comp_mask */
#define MANA_IB_PD_FMR			0x80000000U

#define MANA_IB_FMR_MAGIC		0x524d4658
#define MANA_IB_FMR_VERSION		1
#define MANA_IB_MR_PAGES_PER_CALL	4096

enum mana_ib_fmr_objects {
	MANA_IB_OBJECT_FMR = (1U << UVERBS_ID_NS_SHIFT) + 7,
};

enum mana_ib_fmr_methods {
	MANA_IB_METHOD_FMR_QUERY = (1U << UVERBS_ID_NS_SHIFT),
	MANA_IB_METHOD_FMR_ALLOC,
	MANA_IB_METHOD_FMR_DESTROY,
	MANA_IB_METHOD_MR_PAGES,
};

enum mana_ib_fmr_query_attrs {
	MANA_IB_ATTR_FMR_QUERY_RESP = (1U << UVERBS_ID_NS_SHIFT),
};

enum mana_ib_fmr_alloc_attrs {
	MANA_IB_ATTR_FMR_ALLOC_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
	MANA_IB_ATTR_FMR_ALLOC_PD_HANDLE,
	MANA_IB_ATTR_FMR_ALLOC_MAX_PAGES,
	MANA_IB_ATTR_FMR_ALLOC_RESP_LKEY,
	MANA_IB_ATTR_FMR_ALLOC_RESP_RKEY,
};

enum mana_ib_fmr_destroy_attrs {
	MANA_IB_ATTR_FMR_DESTROY_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
};

enum mana_ib_mr_pages_attrs {
	MANA_IB_ATTR_MR_PAGES_HANDLE = (1U << UVERBS_ID_NS_SHIFT),
	MANA_IB_ATTR_MR_PAGES_FIRST,
	MANA_IB_ATTR_MR_PAGES_RESP_ADDRS,
};

enum mana_ib_query_fmr_flags {
	/* This caller has the privilege. */
	MANA_IB_FMR_DIRECT_ALLOWED = 1 << 0,
	/* Reserved for a mode that needs no privilege. */
	MANA_IB_FMR_MEDIATED = 1 << 1,
	/* A registration must set the OOB-in-SGL flag of its WQE. */
	MANA_IB_FMR_OOB_IN_SGL = 1 << 2,
	/* UD QPs and address handles exist. */
	MANA_IB_FMR_UD = 1 << 3,
};

struct mana_ib_query_fmr_resp {
	__u32 magic;
	__u32 version;
	__u32 flags;
	__u32 max_pages;
	__aligned_u64 page_size_cap;
};

/* The send ring, then the receive ring */
struct mana_ib_create_ud_qp {
	__aligned_u64 queue_buf[2];
	__u32 queue_size[2];
	__u32 comp_mask;
	__u32 reserved;
};

/* The QP number is queue_id[1]. */
struct mana_ib_create_ud_qp_resp {
	__u32 queue_id[2];
};

struct mana_ib_create_ah_resp {
	__u8 dest_mac[6];
	__u8 reserved[2];
};

#endif
