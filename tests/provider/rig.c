// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tests/provider/rig.h"

#include <fcntl.h>

#define MAX_POLL 16
/* The number of an XRC receive QP, which may live in another process. */
#define XRC_QPN 0x123456

struct ibv_cq *rig_cq(const struct rig *rig, int cqe)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = cqe };

	return ibv_cq_ex_to_cq(OWN(ibv_create_cq_ex(rig->context, &attr)));
}

struct rig rig_open(int cqe)
{
	struct rig rig = { .context = mock_open() };

	rig.pd = OWN(ibv_alloc_pd(rig.context));
	rig.cq = rig_cq(&rig, cqe);
	return rig;
}

struct ibv_qp *rig_qp(const struct rig *rig, struct ibv_cq *cq, struct ibv_srq *srq, uint32_t depth)
{
	struct ibv_qp_init_attr attr = { .send_cq = cq,
					 .recv_cq = cq,
					 .srq = srq,
					 .cap = { .max_send_wr = depth, .max_recv_wr = depth },
					 .qp_type = IBV_QPT_RC };

	return OWN(ibv_create_qp(rig->pd, &attr));
}

struct ibv_xrcd *rig_xrcd(const struct rig *rig)
{
	struct ibv_xrcd_init_attr attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};

	return OWN(ibv_open_xrcd(rig->context, &attr));
}

struct ibv_srq *rig_try_srq(const struct rig *rig, struct ibv_xrcd *xrcd, uint32_t depth)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr.max_wr = depth,
		.comp_mask = IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_TYPE |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = xrcd ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
		.pd = rig->pd,
		.xrcd = xrcd,
		.cq = rig->cq,
	};

	return ibv_create_srq_ex(rig->context, &attr);
}

struct queue rig_queue(const struct rig *rig, enum queue_kind kind, uint32_t depth)
{
	struct queue queue = { .kind = kind, .cq = rig->cq };

	if (kind == SHARED_QUEUE || kind == XRC_QUEUE)
		queue.srq = OWN(rig_try_srq(rig, kind == XRC_QUEUE ? rig_xrcd(rig) : NULL, depth));
	if (kind != XRC_QUEUE)
		queue.qp = rig_qp(rig, rig->cq, queue.srq, depth);
	return queue;
}

static uint32_t post_sends(const struct queue *queue, uint64_t first, uint32_t count)
{
	struct ibv_send_wr list[count], *bad = list + count;
	int err;

	for (uint32_t i = 0; i < count; i++)
		list[i] = (struct ibv_send_wr){ .wr_id = first + i,
						.next = i + 1 < count ? &list[i + 1] : NULL,
						.opcode = IBV_WR_SEND,
						.send_flags = IBV_SEND_SIGNALED };
	err = ibv_post_send(queue->qp, list, &bad);
	assert_int_equal(err, bad == list + count ? 0 : ENOMEM);
	return bad - list;
}

static uint32_t post_receives(const struct queue *queue, uint64_t first, uint32_t count)
{
	struct ibv_recv_wr list[count], *bad = list + count;
	int err;

	for (uint32_t i = 0; i < count; i++)
		list[i] = (struct ibv_recv_wr){ .wr_id = first + i,
						.next = i + 1 < count ? &list[i + 1] : NULL };
	err = queue->srq ? ibv_post_srq_recv(queue->srq, list, &bad)
			 : ibv_post_recv(queue->qp, list, &bad);
	assert_int_equal(err, bad == list + count ? 0 : ENOMEM);
	return bad - list;
}

uint32_t queue_post(const struct queue *queue, uint64_t first, uint32_t count)
{
	return (queue->kind == SEND_QUEUE ? post_sends : post_receives)(queue, first, count);
}

struct uhca_ring *queue_ring(const struct queue *queue)
{
	if (queue->kind == RECV_QUEUE)
		return mock_recv_ring(queue->qp);
	return mock_ring(queue->srq ? queue->srq->handle : queue->qp->handle);
}

struct uhca_cqe queue_take(const struct queue *queue)
{
	/* Both kinds of WQE start with the token. */
	return (struct uhca_cqe){ .token = *(uint64_t *)mock_take(queue_ring(queue)),
				  .qpn = queue->qp ? queue->qp->qp_num : XRC_QPN,
				  .srqn = queue->qp ? 0 : queue->srq->handle,
				  .opcode = queue->kind == SEND_QUEUE ? IBV_WC_SEND : IBV_WC_RECV };
}

void queue_complete(const struct queue *queue, uint32_t count)
{
	while (count--)
		mock_complete(queue->cq, queue_take(queue));
}

static int poll_extended(struct ibv_cq_ex *cq, int count, uint64_t *wr_ids, int *error)
{
	int err = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){});
	int polled = 0;

	while (!err) {
		wr_ids[polled++] = cq->wr_id;
		if (polled == count)
			break;
		err = ibv_next_poll(cq);
	}
	if (polled)
		ibv_end_poll(cq);
	*error = err == ENOENT ? 0 : err;
	return polled;
}

int rig_poll(const struct rig *rig, int count, uint64_t *wr_ids, int *error)
{
	struct ibv_wc wc[count];
	int polled;

	if (rig->extended)
		return poll_extended((struct ibv_cq_ex *)rig->cq, count, wr_ids, error);
	polled = ibv_poll_cq(rig->cq, count, wc);
	for (int i = 0; i < polled; i++)
		wr_ids[i] = wc[i].wr_id;
	*error = MAX(-polled, 0);
	return MAX(polled, 0);
}

void rig_expect(const struct rig *rig, uint64_t first, uint32_t count)
{
	while (count) {
		uint64_t wr_ids[MAX_POLL] = {};
		int asked = MIN(count, MAX_POLL);
		int error;

		assert_int_equal(rig_poll(rig, asked, wr_ids, &error), asked);
		for (int i = 0; i < asked; i++)
			assert_int_equal(wr_ids[i], first++);
		count -= asked;
	}
}

void rig_expect_nothing(const struct rig *rig)
{
	uint64_t wr_id;
	int error;

	assert_int_equal(rig_poll(rig, 1, &wr_id, &error), 0);
	assert_ok(error);
}
