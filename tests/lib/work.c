// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include <poll.h>

#include "tests/lib/test.h"

/* As wait_for(), but a failure points at the test's line. */
#define wait_within_call(condition, what)                        \
	for (struct patience patience = { what }; !(condition);) \
	be_patient(&patience)

struct ibv_sge sge_of(const struct ibv_mr *mr, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr + offset, length, mr->lkey };
}

static struct ibv_sge only_sge(const struct work *work)
{
	return (struct ibv_sge){ (uintptr_t)work->local + work->offset, work->length, work->lkey };
}

int work_send(struct endpoint *ep, const struct work *work)
{
	struct ibv_sge sge = only_sge(work);
	struct ibv_send_wr *bad = NULL, wr = { .wr_id = work->id,
					       .sg_list = work->sges ? work->sges : &sge,
					       .num_sge = work->num_sge,
					       .opcode = work->opcode,
					       .send_flags = work->flags,
					       .imm_data = work->imm };
	int err;

	if (ep->options.type == IBV_QPT_UD) {
		wr.wr.ud.ah = ep->ah;
		wr.wr.ud.remote_qpn = ep->remote.qpn;
		wr.wr.ud.remote_qkey = work->qkey;
	} else if (wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
		   wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = work->remote + work->remote_offset;
		wr.wr.atomic.rkey = work->rkey;
		wr.wr.atomic.compare_add = work->compare_add;
		wr.wr.atomic.swap = work->swap;
	} else {
		wr.wr.rdma.remote_addr = work->remote + work->remote_offset;
		wr.wr.rdma.rkey = work->rkey;
	}
	wr.qp_type.xrc.remote_srqn = ep->srqn;
	err = ibv_post_send(ep->qp, &wr, &bad);
	require(!err || bad == &wr, "a refused send did not set bad_wr");
	return err;
}

int work_recv(struct endpoint *ep, const struct work *work)
{
	struct ibv_sge sge = only_sge(work);
	struct ibv_recv_wr *bad = NULL, wr = { .wr_id = work->id,
					       .sg_list = work->sges ? work->sges : &sge,
					       .num_sge = work->num_sge };
	int err = ep->options.srq ? ibv_post_srq_recv(ep->options.srq, &wr, &bad)
				  : ibv_post_recv(ep->qp, &wr, &bad);

	require(!err || bad == &wr, "a refused receive did not set bad_wr");
	return err;
}

struct ibv_wc work_complete(struct endpoint *ep, const struct work *work, enum ibv_wc_status status)
{
	int err = work_send(ep, work);

	require(!err, "ibv_post_send: %s", strerror(err));
	return check_wc(ep->send_cq, work->id, status);
}

void check_delivery(struct endpoint *from, struct endpoint *to)
{
	static uint64_t id = 1000000;
	uint32_t header = to->options.type == IBV_QPT_UD ? GRH_SIZE : 0;

	fill(from->buffer, LENGTH, ++id);
	post_recv(to, .id = id, .length = header + LENGTH);
	work_complete(from, WORK(from, .id = id), IBV_WC_SUCCESS);
	assert_int_equal(check_wc(to->recv_cq, id, IBV_WC_SUCCESS).byte_len, header + LENGTH);
	check_pattern(to->buffer + header, LENGTH, id);
}

struct ibv_wc wait_wc(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int polled;

	wait_within_call((polled = ibv_poll_cq(cq, 1, &wc)), "a completion");
	require(polled == 1, "ibv_poll_cq returned %d", polled);
	return wc;
}

struct ibv_wc check_wc(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc = wait_wc(cq);

	require(wc.wr_id == id && wc.status == status, "expected %ju with '%s', got %ju with '%s'",
		(uintmax_t)id, ibv_wc_status_str(status), (uintmax_t)wc.wr_id,
		ibv_wc_status_str(wc.status));
	return wc;
}

void check_no_wc(struct ibv_cq *cq)
{
	struct ibv_wc wc = { 0 };
	int polled = ibv_poll_cq(cq, 1, &wc);

	if (!polled) {
		settle();
		polled = ibv_poll_cq(cq, 1, &wc);
	}
	require(!polled, "expected no completion, but the poll returned %d: %ju with '%s'", polled,
		(uintmax_t)wc.wr_id, ibv_wc_status_str(wc.status));
}

bool readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) == 1;
}

struct ibv_async_event wait_event(void)
{
	struct ibv_async_event event;

	wait_within_call(readable(context()->async_fd), "an async event");
	assert_ok(ibv_get_async_event(context(), &event));
	ibv_ack_async_event(&event);
	return event;
}

void check_event(enum ibv_event_type type, const void *object)
{
	struct ibv_async_event event = wait_event();

	require(event.event_type == type, "expected the event '%s', got '%s'",
		ibv_event_type_str(type), ibv_event_type_str(event.event_type));
	require((void *)event.element.qp == object, "the event names another object");
}
