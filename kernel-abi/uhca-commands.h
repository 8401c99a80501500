/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The control path between provider and device.
 *
 * A command is one of the kernel's `write` commands, with the core request and response of
 * <rdma/ib_user_verbs.h> (whose `response` member is ignored), and with a driver request and
 * response from this file:
 *
 *   command            driver request     driver response
 *   EX_QUERY_DEVICE                       uhca_query_device_resp
 *   EX_CREATE_CQ       uhca_ring_request  uhca_create_resp
 *   RESIZE_CQ          uhca_ring_request
 *   CREATE_XSRQ        uhca_ring_request  uhca_create_resp
 *   MODIFY_SRQ         uhca_ring_request
 *   CREATE_QP          uhca_create_qp     uhca_create_resp
 *   MODIFY_QP                             uhca_stop_qp_resp
 *   DESTROY_QP                            uhca_stop_qp_resp
 *   CREATE_AH                             uhca_create_resp
 *
 * These have no driver part: GET_CONTEXT, QUERY_PORT, ALLOC_PD, DEALLOC_PD, REG_MR, REREG_MR,
 * DEREG_MR, ALLOC_MW, DEALLOC_MW, DESTROY_AH, REQ_NOTIFY_CQ, DESTROY_CQ, QUERY_SRQ, DESTROY_SRQ,
 * OPEN_QP, QUERY_QP, ATTACH_MCAST, DETACH_MCAST, OPEN_XRCD and CLOSE_XRCD.
 *
 * The provider chooses the sizes of queues, within the device's limits, and passes them in the core
 * request. The device holds to exactly those. A refused command changes nothing.
 */
#ifndef UHCA_KERNEL_ABI_COMMANDS_H
#define UHCA_KERNEL_ABI_COMMANDS_H

#include <assert.h>
#include <rdma/ib_user_verbs.h>
#include <stdint.h>

#define UHCA_EX_COMMAND(name) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##name)

/* Verbs that have no `write` command in the kernel. Their payloads travel as the core part. */
enum uhca_private_command {
	UHCA_CMD_ALLOC_DM = 0x100, /* uhca_alloc_dm, uhca_alloc_dm_resp */
	UHCA_CMD_FREE_DM,	   /* uhca_handle */
	UHCA_CMD_REG_DM_MR,	   /* uhca_reg_dm_mr, ib_uverbs_reg_mr_resp */
	UHCA_CMD_ADVISE_MR,	   /* uhca_advise_mr */
	/* uhca_handle of a CQ. The provider refused one of its entries: count it, raise CQ_ERR. */
	UHCA_CMD_REJECT_CQE,
};

struct uhca_query_device_resp {
	uint32_t max_inline_data;
	uint32_t reserved;
	uint64_t send_ops; /* enum ibv_qp_create_send_ops_flags */
};

/* Of EX_CREATE_CQ: beside the kernel's flag for timestamps, no other is known. */
#define UHCA_CQ_TIMESTAMPS (1U << 0)

/*
 * For a resize (RESIZE_CQ; MODIFY_SRQ with IBV_SRQ_MAX_WR) the provider keeps its own hands off the
 * old ring for the length of the command. The device copies the positions, the flags and the
 * entries between the positions to the new one, or refuses with EINVAL if they exceed the new size.
 */
struct uhca_ring_request {
	uint64_t ring; /* struct uhca_ring *; 0 in a MODIFY_SRQ that does not resize */
};

struct uhca_create_qp {
	uint64_t send_ring; /* 0 for an XRC receive QP, whose domain is in `pd_handle` */
	uint64_t recv_ring; /* 0 with an SRQ, and for XRC */
};

struct uhca_create_resp {
	uint64_t doorbell; /* names the object on the data path */
};

/*
 * A QP that is reset or destroyed may have taken a request from its SRQ for which no CQE was
 * written. After a reset, the device has skipped all that was in the QP's own rings.
 */
struct uhca_stop_qp_resp {
	uint64_t srq_token;
	uint32_t has_srq_token;
	uint32_t reserved;
};

struct uhca_handle {
	uint32_t handle;
	uint32_t reserved;
};

struct uhca_alloc_dm {
	uint64_t length;
	uint32_t log_align;
	uint32_t reserved;
};

struct uhca_alloc_dm_resp {
	uint64_t address; /* where the provider can copy to and from it */
	uint32_t handle;
	uint32_t reserved;
};

struct uhca_reg_dm_mr {
	uint64_t offset;
	uint64_t length;
	uint32_t pd_handle;
	uint32_t dm_handle;
	uint32_t access_flags;
	uint32_t reserved;
};

struct uhca_advise_mr {
	uint64_t sg_list; /* struct uhca_sge * */
	uint32_t num_sge;
	uint32_t pd_handle;
	uint32_t advice; /* enum ibv_advise_mr_advice */
	uint32_t flags;
};

static_assert(sizeof(struct uhca_query_device_resp) == 16, "EX_QUERY_DEVICE");
static_assert(sizeof(struct uhca_ring_request) == 8, "ring request");
static_assert(sizeof(struct uhca_create_qp) == 16, "CREATE_QP");
static_assert(sizeof(struct uhca_create_resp) == 8, "create response");
static_assert(sizeof(struct uhca_stop_qp_resp) == 16, "MODIFY_QP, DESTROY_QP");
static_assert(sizeof(struct uhca_handle) == 8, "handle");
static_assert(sizeof(struct uhca_alloc_dm) == 16, "ALLOC_DM");
static_assert(sizeof(struct uhca_alloc_dm_resp) == 16, "ALLOC_DM response");
static_assert(sizeof(struct uhca_reg_dm_mr) == 32, "REG_DM_MR");
static_assert(sizeof(struct uhca_advise_mr) == 24, "ADVISE_MR");

#endif
