/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* How work ends: completions, and the flush of a QP that fails. */
#ifndef UHCA_DEVICE_TRANSPORT_COMPLETE_H
#define UHCA_DEVICE_TRANSPORT_COMPLETE_H

#include "device/objects.h"

/* Returns the next entry to fill in, or NULL if the CQ has overrun, now or earlier. */
struct uhca_cqe *cq_reserve(struct cq *cq);
void cq_commit(struct cq *cq, struct uhca_cqe *cqe, bool solicited);

/* For many successes at once, without timestamps: fill entries from cq_end() on, and publish. */
uint32_t cq_end(const struct cq *cq);
uint32_t cq_room(const struct cq *cq);
void cq_publish(struct cq *cq, uint32_t count, bool solicited);

static ALWAYS_INLINE void cqe_start_receive(struct uhca_cqe *cqe, const struct qp *qp,
					    uint64_t token, enum ibv_wc_status status)
{
	*cqe = (struct uhca_cqe){ .token = token,
				  .qpn = qp->qpn,
				  .status = status,
				  .opcode = IBV_WC_RECV,
				  .srqn = qp->srqn };
}

/* Completes the QP's oldest send request. */
void complete_send(struct qp *qp, enum ibv_wc_status status);

/* Starts the completion of the receive request that the QP holds; NULL as cq_reserve(). */
struct uhca_cqe *complete_receive_begin(struct qp *qp, enum ibv_wc_status status);
void complete_receive_error(struct qp *qp, enum ibv_wc_status status);

/* Moves a QP to the error state and flushes it. */
void qp_fail(struct qp *qp);
/* Flushes what was posted to a QP in IBV_QPS_ERR or IBV_QPS_SQE. */
void qp_flush(struct qp *qp);
/* Drops all work without completions, for a reset or before destruction. */
void qp_discard_work(struct qp *qp, struct uhca_stop_qp_resp *response);

/* Sets the state, and tells the provider what may be posted in it. */
void qp_set_state(struct qp *qp, enum ibv_qp_state state);

#endif
