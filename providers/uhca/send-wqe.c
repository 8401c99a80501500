// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "providers/uhca/send-wqe.h"

#define WINDOW_ACCESS                                                                  \
	(IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | \
	 IBV_ACCESS_ZERO_BASED)

int refuse_send(const struct uhca_qp *qp, unsigned int opcode, unsigned int flags)
{
	uint64_t device_ops = to_context(qp->ibv.context)->limits.send_ops;
	uint32_t qpn = qp->ibv.qp_num;

	if (opcode >= SEND_OPCODES || !(device_ops & send_opcodes[opcode].send_op))
		return uhca_refuse(EOPNOTSUPP, "QP %#x: opcode %u is not supported", qpn, opcode);
	if (!(qp->send_ops & send_opcodes[opcode].send_op))
		return uhca_refuse(EINVAL, "QP %#x: type %s does not allow %s", qpn,
				   qp_type_name(qp->ibv.qp_type), send_opcodes[opcode].name);
	if (flags & ~SEND_FLAGS)
		return uhca_refuse(EOPNOTSUPP, "QP %#x: send flags %#x are not supported", qpn,
				   flags & ~SEND_FLAGS);
	if (ring_has_flag(&qp->sq.ring, UHCA_RING_CLOSED))
		return uhca_refuse(EINVAL, "QP %#x: send posted before the QP reached RTS", qpn);
	return uhca_refuse(ENOMEM,
			   "QP %#x: all %u send slots are taken; poll a signaled completion first",
			   qpn, qp->sq.max_wr);
}

int wqe_set_bind(const struct uhca_qp *qp, struct uhca_send_wqe *wqe, enum ibv_mw_type type,
		 const struct ibv_mw *mw, uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	int err = CHECK_OWNED(qp->ibv.context, "bind", "MW", mw);

	if (!err && info->length)
		err = CHECK_OWNED(qp->ibv.context, "bind", "MR", info->mr);
	if (err)
		return err;
	if (mw->type != type)
		return uhca_refuse(EINVAL, "MW %#x: type 1 is bound by ibv_bind_mw() alone",
				   mw->rkey);
	if (type == IBV_MW_TYPE_1 && info->mw_access_flags & IBV_ACCESS_ZERO_BASED)
		return uhca_refuse(EINVAL, "MW %#x: type 1 cannot be zero-based", mw->rkey);

	wqe->bind.addr = info->addr;
	wqe->bind.length = info->length;
	wqe->bind.mw_rkey = mw->rkey;
	wqe->bind.new_rkey = rkey;
	wqe->bind.mr_lkey = info->length ? info->mr->lkey : 0;
	/* Programs pass their MR's flags here, and adapters ignore the local ones. */
	wqe->bind.access = info->mw_access_flags & WINDOW_ACCESS;
	return 0;
}
