// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* What destroying or resetting a QP, or destroying an XRC SRQ, does to unpolled completions. */
#include "tests/provider/rig.h"

#define CQ_SIZE 7
#define DEPTH 8

static void reset(struct ibv_qp *qp)
{
	assert_ok(ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
				IBV_QP_STATE));
}

static void expect_every_slot_usable(const struct rig *rig, const struct queue *queue)
{
	assert_int_equal(queue_post(queue, 500, DEPTH + 1), DEPTH);
	for (int i = 0; i < DEPTH; i++) {
		queue_complete(queue, 1);
		rig_expect(rig, 500 + i, 1);
	}
}

/* Fills the CQ from two queues, the victim's where `pattern` has a bit, and purges the victim. */
static void purge_pattern(struct rig *rig, enum queue_kind kind, unsigned int pattern,
			  bool for_good)
{
	struct queue victim = rig_queue(rig, kind, DEPTH);
	struct queue bystander = rig_queue(rig, kind, DEPTH);
	uint32_t kept = CQ_SIZE - __builtin_popcount(pattern);

	queue_post(&victim, 100, DEPTH);
	queue_post(&bystander, 0, DEPTH);
	for (int i = 0; i < CQ_SIZE; i++)
		queue_complete(pattern >> i & 1 ? &victim : &bystander, 1);

	if (for_good)
		DESTROY(victim.qp ? (void *)victim.qp : victim.srq);
	else
		reset(victim.qp);
	assert_int_equal(ring_count(mock_ring(rig->cq->handle)), kept);
	rig_expect(rig, 0, kept);
	rig_expect_nothing(rig);

	if (kind == SHARED_QUEUE)
		assert_int_equal(queue_post(&victim, 200, DEPTH + 1), CQ_SIZE - kept);
	else if (!for_good)
		expect_every_slot_usable(rig, &victim);
}

/* From each start, the entries cross the ring's end and position 2^32 at another place. */
static void purge_every_pattern(enum queue_kind kind, bool for_good)
{
	for (uint32_t start = -CQ_SIZE; start != 1; start++) {
		for (unsigned int pattern = 0; pattern < 1 << CQ_SIZE; pattern++) {
			struct rig rig = rig_open(1);

			mock_start_next_queue_at(rig.context, start);
			rig.cq = rig_cq(&rig, CQ_SIZE);
			purge_pattern(&rig, kind, pattern, for_good);
			destroy_owned();
		}
	}
	assert_int_equal(mock.rejections, 0);
}

TEST(destroy_purges_across_the_wrap)
{
	for_each_kind(kind) purge_every_pattern(kind, true);
}

TEST(reset_purges_across_the_wrap)
{
	for_each_kind(kind) if (kind != XRC_QUEUE) purge_every_pattern(kind, false);
}

TEST(both_cqs_are_purged)
{
	struct rig sends = rig_open(CQ_SIZE), receives = sends;
	struct ibv_qp_init_attr attr = { .send_cq = sends.cq,
					 .recv_cq = receives.cq = rig_cq(&sends, CQ_SIZE),
					 .cap = { .max_send_wr = DEPTH, .max_recv_wr = DEPTH },
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp = OWN(ibv_create_qp(sends.pd, &attr));
	struct queue queues[] = { { SEND_QUEUE, sends.cq, qp }, { RECV_QUEUE, receives.cq, qp } };

	for (int i = 0; i < 2; i++) {
		queue_post(&queues[i], 0, DEPTH);
		queue_complete(&queues[i], 3);
	}
	reset(qp);
	expect_every_slot_usable(&sends, &queues[0]);
	expect_every_slot_usable(&receives, &queues[1]);
}

TEST(purged_sends_free_no_srq_slot)
{
	struct rig rig = rig_open(CQ_SIZE);
	struct queue shared = rig_queue(&rig, SHARED_QUEUE, DEPTH);
	struct queue sends = { SEND_QUEUE, rig.cq, shared.qp };
	struct uhca_cqe forged;

	queue_post(&shared, 0, DEPTH);
	queue_post(&sends, 0, 4);
	queue_complete(&sends, 4);
	forged = queue_take(&shared);
	forged.opcode = IBV_WC_SEND;
	mock_complete(rig.cq, forged);
	reset(shared.qp);
	assert_int_equal(queue_post(&shared, 0, 1), 0);
	rig_expect_nothing(&rig);
}

TEST(duplicate_frees_its_srq_slot_once)
{
	struct rig rig = rig_open(CQ_SIZE);
	struct queue shared = rig_queue(&rig, SHARED_QUEUE, DEPTH);
	struct uhca_cqe cqe;

	queue_post(&shared, 0, DEPTH);
	cqe = queue_take(&shared);
	mock_complete(rig.cq, cqe);
	mock_complete(rig.cq, cqe);
	mock.next_stop = (struct uhca_stop_qp_resp){ .srq_token = cqe.token, .has_srq_token = 1 };
	reset(shared.qp);
	assert_int_equal(queue_post(&shared, 0, DEPTH), 1);
}

TEST(half_received_srq_request_is_freed)
{
	struct rig rig = rig_open(CQ_SIZE);
	struct queue shared = rig_queue(&rig, SHARED_QUEUE, DEPTH);

	queue_post(&shared, 0, DEPTH);
	mock.next_stop = (struct uhca_stop_qp_resp){ queue_take(&shared).token, 1 };
	reset(shared.qp);
	assert_int_equal(queue_post(&shared, 0, DEPTH), 1);
	mock.next_stop = (struct uhca_stop_qp_resp){ queue_take(&shared).token, 1 };
	DESTROY(shared.qp);
	assert_int_equal(queue_post(&shared, 0, DEPTH), 1);
}

TEST(xrc_receive_outlives_a_local_qp_of_its_number)
{
	struct rig rig = rig_open(CQ_SIZE);
	struct queue xrc = rig_queue(&rig, XRC_QUEUE, DEPTH);
	struct ibv_qp *qp = rig_qp(&rig, rig.cq, NULL, 1);
	struct uhca_cqe cqe;

	queue_post(&xrc, 5, 1);
	cqe = queue_take(&xrc);
	cqe.qpn = qp->qp_num;
	mock_complete(rig.cq, cqe);
	DESTROY(qp);
	rig_expect(&rig, 5, 1);
}

TEST(refused_destroy_or_reset_purges_nothing)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RESET };
	struct rig rig = rig_open(CQ_SIZE);
	struct queue queue = rig_queue(&rig, RECV_QUEUE, DEPTH);

	queue_post(&queue, 0, 2);
	queue_complete(&queue, 2);
	mock.next_error = EBUSY;
	assert_int_equal(ibv_destroy_qp(queue.qp), EBUSY);
	mock.next_error = EINVAL;
	assert_int_equal(ibv_modify_qp(queue.qp, &attr, IBV_QP_STATE), EINVAL);
	rig_expect(&rig, 0, 2);
}

static void destroy_in_a_batch(uint32_t flags)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = CQ_SIZE,
					    .wc_flags = IBV_WC_EX_WITH_QP_NUM,
					    .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
					    .flags = flags };
	struct rig rig = rig_open(1);
	struct ibv_cq_ex *cq = OWN(ibv_create_cq_ex(rig.context, &attr));
	struct queue a, b;
	uint32_t qpn;

	rig.cq = ibv_cq_ex_to_cq(cq);
	a = rig_queue(&rig, SHARED_QUEUE, DEPTH);
	b = rig_queue(&rig, RECV_QUEUE, DEPTH);
	queue_post(&a, 10, 2);
	queue_post(&b, 20, 1);
	queue_complete(&a, 2);
	queue_complete(&b, 1);
	qpn = a.qp->qp_num;

	assert_ok(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}));
	DESTROY(a.qp);
	assert_ok(ibv_resize_cq(rig.cq, 100));
	assert_int_equal(cq->wr_id, 10);
	assert_int_equal(ibv_wc_read_qp_num(cq), qpn);
	assert_ok(ibv_next_poll(cq));
	assert_int_equal(cq->wr_id, 20);
	assert_int_equal(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
	assert_int_equal(queue_post(&a, 0, DEPTH + 1), DEPTH);
}

TEST(qp_may_be_destroyed_in_a_batch)
{
	destroy_in_a_batch(IBV_CREATE_CQ_ATTR_SINGLE_THREADED);
	destroy_in_a_batch(0);
}
