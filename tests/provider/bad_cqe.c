// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Each kind of bad CQE, on each kind of queue, through both kinds of polling: what came before is
 * delivered, one poll fails and says why, and the queue is as it was.
 */
#include "providers/uhca/token.h"
#include "tests/provider/rig.h"

#define DEPTH 8
#define ANY_QUEUE ((1 << QUEUE_KINDS) - 1)
#define ONLY(kind) (1 << (kind))
#define SHARED (ONLY(SHARED_QUEUE) | ONLY(XRC_QUEUE))

/*
 * The queue has been filled and emptied once. Now requests 0 to 3 are posted and taken, and the bad
 * CQE will come between those of 1 and 2.
 */
struct scene {
	struct rig rig;
	struct queue queue;
	struct uhca_cqe old[DEPTH];
	struct uhca_cqe good[4];
};

/* Spoils `cqe`, which starts as that of request 2. */
typedef void forger(struct scene *scene, struct uhca_cqe *cqe);

/* Polls until the error, and returns what was logged. */
static const char *poll_to_error(const struct rig *rig, uint32_t good_ones)
{
	static char log[1024];
	int saved = dup(STDERR_FILENO), file = memfd_create("log", 0);
	uint64_t wr_ids[DEPTH] = {};
	int polled, late = 0, error;

	dup2(file, STDERR_FILENO);
	polled = rig_poll(rig, DEPTH, wr_ids, &error);
	if (!error)
		late = rig_poll(rig, DEPTH, wr_ids + polled, &error);
	dup2(saved, STDERR_FILENO);
	memset(log, 0, sizeof(log));
	assert_true(pread(file, log, sizeof(log) - 1, 0) >= 0);
	close(file);
	close(saved);

	assert_int_equal(polled, good_ones);
	for (int i = 0; i < polled; i++)
		assert_int_equal(wr_ids[i], i);
	assert_int_equal(late, 0);
	assert_int_equal(error, EIO);
	return log;
}

static void set_scene(struct scene *scene, enum queue_kind kind)
{
	scene->queue = rig_queue(&scene->rig, kind, DEPTH);
	assert_int_equal(queue_post(&scene->queue, 100, DEPTH), DEPTH);
	for (int i = 0; i < DEPTH; i++) {
		scene->old[i] = queue_take(&scene->queue);
		mock_complete(scene->rig.cq, scene->old[i]);
	}
	rig_expect(&scene->rig, 100, DEPTH);
	assert_int_equal(queue_post(&scene->queue, 0, 4), 4);
	for (int i = 0; i < 4; i++)
		scene->good[i] = queue_take(&scene->queue);
}

static void play(forger *forge, const char *reason, enum queue_kind kind, bool extended)
{
	struct scene scene = { .rig = rig_open(2 * DEPTH) };
	struct uhca_cqe bad;
	const char *log;

	scene.rig.extended = extended;
	set_scene(&scene, kind);
	bad = scene.good[2];
	forge(&scene, &bad);
	for (int i = 0; i < 4; i++) {
		if (i == 2)
			mock_complete(scene.rig.cq, bad);
		mock_complete(scene.rig.cq, scene.good[i]);
	}

	mock.rejections = 0;
	log = poll_to_error(&scene.rig, 2);
	require(strstr(log, reason), "queue kind %d: \"%s\" is not in: %s", kind, reason, log);
	rig_expect(&scene.rig, 2, 2);
	rig_expect_nothing(&scene.rig);
	assert_int_equal(mock.rejections, 1);

	assert_int_equal(queue_post(&scene.queue, 200, DEPTH + 1), DEPTH);
	queue_complete(&scene.queue, DEPTH);
	rig_expect(&scene.rig, 200, DEPTH);
	destroy_owned();
}

static void expect_rejection(forger *forge, unsigned int kinds, const char *reason)
{
	for_each_kind(kind)
	{
		if (!(kinds & ONLY(kind)))
			continue;
		play(forge, reason, kind, false);
		play(forge, reason, kind, true);
	}
}

static void set_slot(struct uhca_cqe *cqe, uint32_t slot)
{
	cqe->token = make_token(token_queue(cqe->token), slot, token_generation(cqe->token));
}

static void slot_minus_one(struct scene *scene, struct uhca_cqe *cqe)
{
	set_slot(cqe, token_slot(UINT64_MAX));
}

static void slot_at_the_end(struct scene *scene, struct uhca_cqe *cqe)
{
	set_slot(cqe, DEPTH);
}

static void slot_one_lap_on(struct scene *scene, struct uhca_cqe *cqe)
{
	set_slot(cqe, token_slot(cqe->token) + DEPTH);
}

TEST(slot_out_of_range)
{
	expect_rejection(slot_minus_one, ANY_QUEUE, "not one that was issued");
	expect_rejection(slot_at_the_end, ANY_QUEUE, "not one that was issued");
	expect_rejection(slot_one_lap_on, ANY_QUEUE, "not one that was issued");
}

static void all_ones(struct scene *scene, struct uhca_cqe *cqe)
{
	cqe->token = UINT64_MAX;
}

static void all_zeroes(struct scene *scene, struct uhca_cqe *cqe)
{
	cqe->token = 0;
}

TEST(token_of_all_ones_or_zeroes)
{
	expect_rejection(all_ones, ANY_QUEUE, "rejected");
	expect_rejection(all_zeroes, ANY_QUEUE, "its queue does not");
}

/* The first lap's CQE for the slot of request `request`; for a free slot if there is none such. */
static struct uhca_cqe old_cqe(const struct scene *scene, int request)
{
	for (int i = 0; i < DEPTH; i++) {
		int holder = -1;

		for (int j = 0; j < 4; j++)
			if (token_slot(scene->old[i].token) == token_slot(scene->good[j].token))
				holder = j;
		if (holder == request)
			return scene->old[i];
	}
	test_fail("the first lap did not use every slot");
}

static void free_slot(struct scene *scene, struct uhca_cqe *cqe)
{
	*cqe = old_cqe(scene, -1);
}

TEST(slot_that_is_free)
{
	expect_rejection(free_slot, ANY_QUEUE, "is free");
}

static void old_generation(struct scene *scene, struct uhca_cqe *cqe)
{
	*cqe = old_cqe(scene, 2);
}

static void future_generation(struct scene *scene, struct uhca_cqe *cqe)
{
	cqe->token += make_token(0, 0, DEPTH);
}

TEST(posted_slot_of_another_generation)
{
	expect_rejection(old_generation, ANY_QUEUE, "another generation");
	expect_rejection(future_generation, ANY_QUEUE, "another generation");
}

static void duplicate(struct scene *scene, struct uhca_cqe *cqe)
{
	*cqe = scene->good[1];
}

static void duplicate_as_flush(struct scene *scene, struct uhca_cqe *cqe)
{
	duplicate(scene, cqe);
	cqe->status = IBV_WC_WR_FLUSH_ERR;
}

TEST(second_completion_of_a_request)
{
	expect_rejection(duplicate, ANY_QUEUE, "is free");
	expect_rejection(duplicate_as_flush, ANY_QUEUE, "is free");
}

/* A good CQE of a second queue of the same kind, which completes on `cq`. */
static struct queue neighbour(const struct scene *scene, struct ibv_cq *cq, struct uhca_cqe *cqe)
{
	struct rig rig = scene->rig;
	struct queue queue;

	rig.cq = cq;
	queue = rig_queue(&rig, scene->queue.kind, DEPTH);
	queue_post(&queue, 900, 1);
	*cqe = queue_take(&queue);
	return queue;
}

static void dead_owner(struct scene *scene, struct uhca_cqe *cqe)
{
	struct queue queue = neighbour(scene, scene->rig.cq, cqe);

	DESTROY(queue.qp ? (void *)queue.qp : queue.srq);
}

static void owner_on_another_cq(struct scene *scene, struct uhca_cqe *cqe)
{
	neighbour(scene, rig_cq(&scene->rig, 1), cqe);
}

static void number_past_24_bits(struct scene *scene, struct uhca_cqe *cqe)
{
	*(cqe->srqn ? &cqe->srqn : &cqe->qpn) |= 1 << 24;
}

TEST(dead_or_foreign_owner)
{
	expect_rejection(dead_owner, ANY_QUEUE, "no live");
	expect_rejection(owner_on_another_cq, ANY_QUEUE, "no live");
	expect_rejection(number_past_24_bits, ANY_QUEUE, "no live");
}

static void token_of_a_neighbour(struct scene *scene, struct uhca_cqe *cqe)
{
	struct uhca_cqe theirs;

	neighbour(scene, scene->rig.cq, &theirs);
	cqe->token = theirs.token;
}

static void dead_owner_whose_number_is_reused(struct scene *scene, struct uhca_cqe *cqe)
{
	struct queue queue = neighbour(scene, scene->rig.cq, cqe);
	struct queue heir = queue;

	DESTROY(queue.qp);
	heir.qp = rig_qp(&scene->rig, scene->rig.cq, NULL, DEPTH);
	assert_int_equal(heir.qp->qp_num, cqe->qpn);
	queue_post(&heir, 900, DEPTH);
}

TEST(token_of_another_queue)
{
	expect_rejection(token_of_a_neighbour, ANY_QUEUE, "another generation");
	expect_rejection(dead_owner_whose_number_is_reused, ANY_QUEUE & ~SHARED,
			 "another generation");
}

static void swap_shared_and_own(struct scene *scene, struct uhca_cqe *cqe)
{
	cqe->token = make_token(scene->queue.srq ? TOKEN_RECV : TOKEN_SRQ, token_slot(cqe->token),
				token_generation(cqe->token));
}

/* A live QP sends on this CQ, and its receive is put here too. */
static void receive_on_the_send_cq(struct scene *scene, struct uhca_cqe *cqe)
{
	struct ibv_qp_init_attr attr = { .send_cq = scene->rig.cq,
					 .recv_cq = rig_cq(&scene->rig, 1),
					 .srq = scene->queue.srq,
					 .cap.max_recv_wr = 1,
					 .qp_type = IBV_QPT_RC };
	struct queue queue = { .kind = RECV_QUEUE, .qp = OWN(ibv_create_qp(scene->rig.pd, &attr)) };

	if (!attr.srq) {
		queue_post(&queue, 900, 1);
		*cqe = queue_take(&queue);
	}
	cqe->qpn = queue.qp->qp_num;
}

TEST(wrong_queue)
{
	expect_rejection(swap_shared_and_own, ANY_QUEUE, "its queue does not");
	expect_rejection(receive_on_the_send_cq, ONLY(RECV_QUEUE) | ONLY(SHARED_QUEUE),
			 "its queue does not");
}

static void opcode_of_the_other_side(struct scene *scene, struct uhca_cqe *cqe)
{
	cqe->opcode ^= IBV_WC_RECV;
}

static void opcode_of_another_request(struct scene *scene, struct uhca_cqe *cqe)
{
	cqe->opcode = IBV_WC_RDMA_READ;
}

TEST(wrong_opcode)
{
	expect_rejection(opcode_of_the_other_side, ANY_QUEUE, "opcode does not suit");
	expect_rejection(opcode_of_another_request, ANY_QUEUE, "opcode does not suit");
}

static void one_too_early(struct scene *scene, struct uhca_cqe *cqe)
{
	*cqe = scene->good[3];
}

TEST(receive_out_of_order)
{
	expect_rejection(one_too_early, ONLY(RECV_QUEUE), "an earlier receive");
}

TEST(unsignaled_send_may_only_fail)
{
	struct ibv_send_wr wr = { .wr_id = 7, .opcode = IBV_WR_SEND }, *bad;
	struct rig rig = rig_open(DEPTH);
	struct queue queue = rig_queue(&rig, SEND_QUEUE, DEPTH);
	struct uhca_cqe cqe;

	assert_ok(ibv_post_send(queue.qp, &wr, &bad));
	cqe = queue_take(&queue);
	mock_complete(rig.cq, cqe);
	assert_non_null(strstr(poll_to_error(&rig, 0), "not signaled"));
	cqe.status = IBV_WC_WR_FLUSH_ERR;
	mock_complete(rig.cq, cqe);
	rig_expect(&rig, 7, 1);
}

TEST(opcode_of_an_error_is_not_checked)
{
	struct rig rig = rig_open(DEPTH);

	for_each_kind(kind)
	{
		struct queue queue = rig_queue(&rig, kind, DEPTH);
		struct uhca_cqe cqe;

		queue_post(&queue, kind, 1);
		cqe = queue_take(&queue);
		cqe.status = IBV_WC_WR_FLUSH_ERR;
		cqe.opcode = 0x55;
		mock_complete(rig.cq, cqe);
		rig_expect(&rig, kind, 1);
	}
}

/* Left in the ring until the error is returned, it would match the request posted meanwhile. */
TEST(bad_cqe_does_not_become_good_later)
{
	struct rig rig = rig_open(DEPTH);
	struct queue queue = rig_queue(&rig, RECV_QUEUE, 1);
	struct ibv_wc wc[2];
	struct uhca_cqe cqe;

	queue_post(&queue, 0, 1);
	cqe = queue_take(&queue);
	mock_complete(rig.cq, cqe);
	cqe.token += make_token(0, 0, 1);
	mock_complete(rig.cq, cqe);

	assert_int_equal(ibv_poll_cq(rig.cq, 2, wc), 1);
	assert_int_equal(queue_post(&queue, 1, 1), 1);
	assert_int_equal(ibv_poll_cq(rig.cq, 2, wc), -EIO);
	rig_expect_nothing(&rig);
}

static unsigned int bit;

static void flip_a_bit(struct scene *scene, struct uhca_cqe *cqe)
{
	cqe->token ^= 1ULL << bit;
}

TEST(any_bit_of_the_token_flipped)
{
	for (bit = 0; bit < 64; bit++)
		expect_rejection(flip_a_bit, ANY_QUEUE, "rejected");
}

TEST(overrun_is_reported_after_what_came_before)
{
	for (int extended = 0; extended < 2; extended++) {
		struct rig rig = rig_open(3);
		struct queue queue = rig_queue(&rig, SEND_QUEUE, DEPTH);
		uint64_t wr_id;
		int error;

		rig.extended = extended;
		queue_post(&queue, 0, DEPTH);
		queue_complete(&queue, 3);
		mock_ring(rig.cq->handle)->flags |= UHCA_RING_OVERRUN;
		rig_expect(&rig, 0, 3);
		for (int again = 0; again < 2; again++) {
			assert_int_equal(rig_poll(&rig, 1, &wr_id, &error), 0);
			assert_int_equal(error, EOVERFLOW);
		}
	}
}

TEST(qp_that_was_polled_last_is_forgotten_when_it_dies)
{
	struct rig rig = rig_open(DEPTH);
	struct queue queue = rig_queue(&rig, RECV_QUEUE, DEPTH);
	struct uhca_cqe late;

	queue_post(&queue, 0, 2);
	queue_complete(&queue, 1);
	rig_expect(&rig, 0, 1);
	late = queue_take(&queue);
	DESTROY(queue.qp);
	mock_complete(rig.cq, late);
	assert_non_null(strstr(poll_to_error(&rig, 0), "no live QP"));
}
