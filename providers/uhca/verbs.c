// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "providers/uhca/verbs.h"

#include "providers/uhca/ah.h"
#include "providers/uhca/cq.h"
#include "providers/uhca/dm.h"
#include "providers/uhca/mr.h"
#include "providers/uhca/mw.h"
#include "providers/uhca/pd.h"
#include "providers/uhca/qp.h"
#include "providers/uhca/srq.h"
#include "providers/uhca/xrcd.h"

/* Events need no hook: each object's `user_handle` is its address, which libibverbs hands out. */
const struct uhca_abi_ops uhca_verbs = {
	.free_context = uhca_free_context,
	.query_device_ex = uhca_query_device_ex,
	.query_port = uhca_query_port,
	.query_rt_values = uhca_query_rt_values,

	.alloc_pd = uhca_alloc_pd,
	.alloc_parent_domain = uhca_alloc_parent_domain,
	.dealloc_pd = uhca_dealloc_pd,
	.alloc_td = uhca_alloc_td,
	.dealloc_td = uhca_dealloc_td,
	.open_xrcd = uhca_open_xrcd,
	.close_xrcd = uhca_close_xrcd,

	.reg_mr = uhca_reg_mr,
	.rereg_mr = uhca_rereg_mr,
	.dereg_mr = uhca_dereg_mr,
	.advise_mr = uhca_advise_mr,
	.alloc_mw = uhca_alloc_mw,
	.bind_mw = uhca_bind_mw,
	.dealloc_mw = uhca_dealloc_mw,
	.alloc_dm = uhca_alloc_dm,
	.reg_dm_mr = uhca_reg_dm_mr,
	.free_dm = uhca_free_dm,

	.create_cq = uhca_create_cq,
	.create_cq_ex = uhca_create_cq_ex,
	.resize_cq = uhca_resize_cq,
	.req_notify_cq = uhca_req_notify_cq,
	.poll_cq = uhca_poll_cq,
	.destroy_cq = uhca_destroy_cq,

	.create_srq = uhca_create_srq,
	.create_srq_ex = uhca_create_srq_ex,
	.modify_srq = uhca_modify_srq,
	.query_srq = uhca_query_srq,
	.get_srq_num = uhca_get_srq_num,
	.post_srq_recv = uhca_post_srq_recv,
	.destroy_srq = uhca_destroy_srq,

	.create_qp = uhca_create_qp,
	.create_qp_ex = uhca_create_qp_ex,
	.open_qp = uhca_open_qp,
	.modify_qp = uhca_modify_qp,
	.query_qp = uhca_query_qp,
	.post_send = uhca_post_send,
	.post_recv = uhca_post_recv,
	.destroy_qp = uhca_destroy_qp,

	.create_ah = uhca_create_ah,
	.destroy_ah = uhca_destroy_ah,
	.attach_mcast = uhca_attach_mcast,
	.detach_mcast = uhca_detach_mcast,
};
