// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "providers/uhca/mw.h"

#include "providers/uhca/pd.h"
#include "providers/uhca/send-wqe.h"

struct ibv_mw *uhca_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ib_uverbs_alloc_mw request = { .pd_handle = pd->handle, .mw_type = type };
	int err = check_range("MW", "type", type, IBV_MW_TYPE_1, IBV_MW_TYPE_2);
	struct ib_uverbs_alloc_mw_resp response = {};
	struct ibv_mw *mw;

	if (err)
		return fail_with(err);
	mw = alloc_object("MW", sizeof(*mw));
	if (!mw)
		return NULL;
	if (execute(pd->context, IB_USER_VERBS_CMD_ALLOC_MW, EXCHANGE(request, response),
		    NO_PAYLOAD))
		return discard(mw);
	*mw = (struct ibv_mw){ .context = pd->context,
			       .pd = pd_hold(pd),
			       .rkey = response.rkey,
			       .handle = response.mw_handle,
			       .type = type };
	return mw;
}

static int post_bind(struct uhca_qp *qp, struct ibv_mw *mw, const struct ibv_mw_bind *bind)
{
	uint32_t position = wq_head(&qp->sq);
	uint32_t rkey = ibv_inc_rkey(mw->rkey);
	struct uhca_send_wqe *wqe;
	int err;

	wqe = wqe_begin(qp, position, bind->wr_id, IBV_WR_BIND_MW, bind->send_flags);
	if (!wqe)
		return refuse_send(qp, IBV_WR_BIND_MW, bind->send_flags);
	err = wqe_set_bind(qp, wqe, IBV_MW_TYPE_1, mw, rkey, &bind->bind_info);
	err = err ?: send_queue_submit(qp, position + 1);
	if (!err)
		mw->rkey = rkey;
	return err;
}

int uhca_bind_mw(struct ibv_qp *ibv, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct uhca_qp *qp = to_qp(ibv);
	int err;

	queue_lock(&qp->sq.lock);
	err = post_bind(qp, mw, bind);
	queue_unlock(&qp->sq.lock);
	return report(err);
}

int uhca_dealloc_mw(struct ibv_mw *mw)
{
	struct ib_uverbs_dealloc_mw request = { .mw_handle = mw->handle };

	return destroy_in_pd(mw->pd, IB_USER_VERBS_CMD_DEALLOC_MW, REQUEST(request), mw);
}
