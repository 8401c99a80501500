// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Many threads in the same objects at once. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/lib/test.h"

#define THREADS 4
#define DEPTH 64

static struct endpoint *senders[THREADS], *receivers[THREADS];
static unsigned int per_thread;
static atomic_uint sent, received;
static atomic_uchar *sends_seen, *messages_seen;
static atomic_bool done;

static void run_threads(void *(*body)(void *), void (*meanwhile)(void))
{
	pthread_t threads[THREADS];

	for (uintptr_t i = 0; i < THREADS; i++)
		assert_ok(pthread_create(&threads[i], NULL, body, u64_to_ptr(i)));
	if (meanwhile)
		meanwhile();
	for (int i = 0; i < THREADS; i++)
		assert_ok(pthread_join(threads[i], NULL));
}

/* Takes what has completed, whichever thread posted it, and replaces the receives. */
static void reap(struct endpoint *from, struct endpoint *to)
{
	struct ibv_wc wc[8];
	int count = ibv_poll_cq(from->send_cq, ARRAY_SIZE(wc), wc);

	assert_in_range(count, 0, ARRAY_SIZE(wc));
	for (int i = 0; i < count; i++, sent++) {
		assert_ok(wc[i].status);
		assert_int_equal(sends_seen[wc[i].wr_id]++, 0);
	}
	count = ibv_poll_cq(to->recv_cq, ARRAY_SIZE(wc), wc);
	assert_in_range(count, 0, ARRAY_SIZE(wc));
	for (int i = 0; i < count; i++, received++) {
		assert_ok(wc[i].status);
		assert_int_equal(messages_seen[wc[i].imm_data]++, 0);
		post_recv(to, .num_sge = 0);
	}
}

static void *exchange(void *argument)
{
	uintptr_t index = (uintptr_t)argument;
	struct endpoint *from = senders[index], *to = receivers[index];

	for (uint32_t id = index * per_thread; id < (index + 1) * per_thread; id++) {
		int err;

		until((err = try_send(from, .id = id, .opcode = IBV_WR_SEND_WITH_IMM, .imm = id,
				      .num_sge = 0)) != ENOMEM)
			reap(from, to);
		assert_ok(err);
	}
	until(sent == THREADS * per_thread && received == THREADS * per_thread)
		reap(from, to);
	return NULL;
}

/* Each thread uses one of `pairs` connections. All share the options' CQs and SRQ. */
static void exchange_in_threads(int pairs, struct options options, void (*meanwhile)(void))
{
	per_thread = scaled(20000);
	sends_seen = OWN(calloc(THREADS, per_thread));
	messages_seen = OWN(calloc(THREADS, per_thread));
	for (int i = 0; i < THREADS; i++) {
		senders[i] = i < pairs ? endpoint_create(&options) : senders[0];
		receivers[i] = i < pairs ? endpoint_create(&options) : receivers[0];
	}
	for (int i = 0; i < pairs; i++) {
		connect_pair(senders[i], receivers[i]);
		for (int n = 0; n < DEPTH; n++)
			post_recv(receivers[i], .num_sge = 0);
	}
	run_threads(exchange, meanwhile);
}

static struct options sharing(void)
{
	return *OPTIONS(.send_cq = make_cq(1024), .recv_cq = make_cq(1024),
			.srq = make_srq(THREADS * DEPTH));
}

TEST(threads_can_share_one_qp)
{
	exchange_in_threads(1, *OPTIONS(), NULL);
}

TEST(threads_can_each_use_their_own_qp)
{
	exchange_in_threads(THREADS, *OPTIONS(), NULL);
}

TEST(threads_can_share_cqs_and_an_srq)
{
	exchange_in_threads(THREADS, sharing(), NULL);
}

static void resize_queues(void)
{
	int round = 0;

	until(received == THREADS * per_thread) {
		struct ibv_srq_attr attr = { .max_wr = THREADS * DEPTH << round % 3 };

		assert_ok(ibv_resize_cq(receivers[0]->recv_cq, 1024 << round++ % 2));
		assert_ok(ibv_modify_srq(receivers[0]->options.srq, &attr, IBV_SRQ_MAX_WR));
	}
}

TEST(queues_can_be_resized_while_threads_use_them)
{
	needs_capability(IBV_DEVICE_SRQ_RESIZE);
	exchange_in_threads(THREADS, sharing(), resize_queues);
}

static void churn_qps(void)
{
	until(received == THREADS * per_thread) {
		struct endpoint *ep = endpoint_create(&receivers[0]->options);

		connect_to(ep, ep->self);
		DESTROY(ep->qp);
		DESTROY(ep->mr);
		DESTROY(ep->buffer);
	}
}

TEST(qps_can_come_and_go_on_cqs_that_threads_poll)
{
	exchange_in_threads(THREADS, sharing(), churn_qps);
}

static void *use_control_verbs(void *argument)
{
	do {
		struct ibv_context *opened = ibv_open_device(context()->device);
		struct ibv_mr *mr = ibv_reg_mr(domain(), &opened, sizeof(void *), ACCESS_ALL);
		struct ibv_cq *cq = ibv_create_cq(context(), 8, NULL, NULL, 0);
		struct ibv_qp_init_attr init = {
			.send_cq = cq, .recv_cq = cq, .cap = { 4, 4, 1, 1 }, .qp_type = IBV_QPT_RC
		};
		struct ibv_qp *qp = ibv_create_qp(domain(), &init);

		assert_true(opened && mr && cq && qp);
		assert_ok(ibv_destroy_qp(qp));
		assert_ok(ibv_destroy_cq(cq));
		assert_ok(ibv_dereg_mr(mr));
		assert_ok(ibv_close_device(opened));
	} while (!done);
	return NULL;
}

static void deliver_messages(void)
{
	PAIR(a, b);

	for (unsigned int i = 0; i < scaled(500); i++)
		assert_delivers(a, b);
	done = true;
}

TEST(threads_can_create_and_destroy_objects_during_traffic)
{
	domain();
	run_threads(use_control_verbs, deliver_messages);
}

static void fork_children(void)
{
	for (int i = 0; i < 10; i++) {
		struct peer *child = peer_fork();

		if (child->in_child) {
			PAIR(a, b);

			assert_delivers(a, b);
			test_finish();
		}
		assert_ok(peer_wait(child));
	}
	done = true;
}

static void *stream(void *argument)
{
	struct endpoint *ep = senders[(uintptr_t)argument];

	while (!done) {
		post_recv(ep, .offset = LENGTH);
		perform(ep);
		expect_received(ep, 0);
	}
	return NULL;
}

static void fork_while_threads_send(void (*forker)(void))
{
	for (int i = 0; i < THREADS; i++) {
		senders[i] = make_endpoint();
		connect_to(senders[i], senders[i]->self);
	}
	run_threads(stream, forker);
}

/* Whatever lock the other threads hold at that moment, the child gets a device that works. */
TEST(child_forked_while_threads_send_can_use_the_device, plain)
{
	fork_while_threads_send(fork_children);
}

static void fork_children_that_tidy_up(void)
{
	for (int round = 0; round < 10; round++) {
		struct peer *child = peer_fork();

		for (int i = 0; child->in_child && i < THREADS; i++) {
			assert_ok(ibv_destroy_qp(senders[i]->qp));
			assert_ok(ibv_destroy_cq(senders[i]->send_cq));
		}
		if (child->in_child)
			_exit(0);
		assert_ok(peer_wait(child));
	}
	done = true;
}

TEST(child_forked_while_threads_send_can_destroy_what_it_inherited, plain)
{
	needs_uhca0("keeps a child's tidying up from the parent");
	fork_while_threads_send(fork_children_that_tidy_up);
}
