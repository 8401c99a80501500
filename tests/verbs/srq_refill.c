// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Several QPs on one SRQ, and a limit handler that refills it to the brim: the load under which
 * providers have turned a completion into a wild index.
 */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/lib/test.h"

#define QPS 8
#define SLOTS 500
#define LIMIT 100
#define WINDOW 32

struct message {
	uint32_t sender, sequence;
};

static struct endpoint *eps[QPS];
static struct ibv_srq *srq;
static struct ibv_mr *inbox; /* a message for each wr_id */
static uint32_t total, posted;
static atomic_uint polled;

static void send_all(void)
{
	const uint32_t each = total / QPS;

	for (uint32_t sequence = 0; sequence < each; sequence++) {
		for (uint32_t i = 0; i < QPS; i++) {
			struct message message = { i, sequence };

			if (sequence >= WINDOW)
				expect_sent(eps[i], sequence - WINDOW);
			post_send(eps[i], .id = sequence, .local = &message,
				  .length = sizeof(message),
				  .flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED);
		}
	}
}

/* Arming first means that the SRQ cannot run dry unnoticed between the two steps. */
static void arm_and_refill(void)
{
	int err = 0;

	assert_ok(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = LIMIT }, IBV_SRQ_LIMIT));
	while (posted < total && !err) {
		err = try_recv(eps[0], .id = posted, .local = inbox->addr, .lkey = inbox->lkey,
			       .offset = posted * sizeof(struct message),
			       .length = sizeof(struct message));
		posted += !err;
	}
	assert_true(!err || err == ENOMEM);
}

static void *handle_limit_events(void *argument)
{
	struct ibv_async_event event;

	while (posted < total) {
		assert_ok(ibv_get_async_event(context(), &event));
		assert_int_equal(event.event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
		assert_ptr_equal(event.element.srq, srq);
		ibv_ack_async_event(&event);
		/* A slot is free only once its completion has been polled. */
		wait_for(posted - polled < SLOTS / 2);
		arm_and_refill();
	}
	return NULL;
}

static void poll_and_check(struct ibv_cq *cq, bool *seen)
{
	static uint32_t next_sequence[QPS];
	const struct message *messages = inbox->addr;
	struct ibv_wc wc[16];
	int count = ibv_poll_cq(cq, ARRAY_SIZE(wc), wc);

	assert_in_range(count, 0, ARRAY_SIZE(wc));
	for (int i = 0; i < count; i++) {
		uint64_t id = wc[i].wr_id;

		assert_ok(wc[i].status);
		require(id < total && !seen[id], "wr_id %ju is wild or repeated", (uintmax_t)id);
		seen[id] = true;
		assert_in_range(messages[id].sender, 0, QPS - 1);
		assert_int_equal(wc[i].qp_num, eps[messages[id].sender]->self.qpn);
		assert_int_equal(messages[id].sequence, next_sequence[messages[id].sender]++);
	}
	polled += count;
}

static void receive_all(struct ibv_cq *cqs[2])
{
	bool *seen = OWN(calloc(total, sizeof(*seen)));
	size_t size = total * sizeof(struct message);
	pthread_t handler;

	inbox = make_mr(map(size), size, IBV_ACCESS_LOCAL_WRITE);
	arm_and_refill();
	assert_ok(pthread_create(&handler, NULL, handle_limit_events, NULL));
	while (polled < total) {
		uint32_t before = polled;

		until(polled != before) {
			poll_and_check(cqs[0], seen);
			poll_and_check(cqs[1], seen);
		}
	}
	assert_ok(pthread_join(handler, NULL));
}

TEST(million_messages_each_complete_once_with_their_own_data)
{
	struct peer *peer = peer_fork();
	struct ibv_cq *cqs[] = { make_cq(2 * SLOTS), make_cq(2 * SLOTS) };

	total = scaled(1000000);
	srq = make_srq(SLOTS);
	for (int i = 0; i < QPS; i++)
		eps[i] = endpoint_to(peer, .srq = srq, .recv_cq = cqs[i % 2], .max_inline = 8);
	if (peer->in_child)
		send_all();
	else
		receive_all(cqs);
	test_finish();
	if (on_uhca0()) {
		assert_int_equal(counter("rx_messages"), total);
		assert_int_equal(counter("rejected_completions"), 0);
	}
}
