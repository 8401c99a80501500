// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Verified traffic among three processes and within each, from several threads, in epochs that each
 * make all their objects anew. Meanwhile the main threads create and destroy more.
 */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

#include "tests/trust/flow.h"
#include "tests/trust/footprint.h"

#define CHILDREN 2
/* Of each link, one flow polls and one sleeps. */
#define FLOWS_PER_PEER 2
/* Counting each end; a process also has a connection to itself. */
#define FLOWS_IN_ALL (2 * CHILDREN * FLOWS_PER_PEER + 2 * (CHILDREN + 1))
#define WARM_UP_EPOCHS 2

struct worker {
	pthread_t thread;
	struct flow *flows[2];
	unsigned int count;
};

static atomic_uint working;

static void *work(void *argument)
{
	struct worker *worker = argument;

	for (bool over = false; !over;) {
		bool moved = false;

		over = true;
		for (unsigned int i = 0; i < worker->count; i++) {
			moved |= flow_step(worker->flows[i]);
			assert_ok(flow_status(worker->flows[i]));
			over &= flow_is_over(worker->flows[i]);
		}
		if (!moved && !over)
			flow_rest(worker->flows[0]);
	}
	working--;
	return NULL;
}

/* One object of each kind lives just long enough to carry a message. */
static void churn(enum ibv_qp_type type)
{
	struct ibv_pd *pd = OWN(ibv_alloc_pd(context()));
	struct ibv_mw *window = OWN(ibv_alloc_mw(pd, IBV_MW_TYPE_1));
	struct ibv_cq *send_cq = make_cq(4), *recv_cq = make_cq(4);
	struct endpoint *ep = make_endpoint(.type = type, .pd = pd, .send_cq = send_cq,
					    .recv_cq = recv_cq, .depth = 2, .size = PAGE);

	connect_to(ep, ep->self);
	assert_delivers(ep, ep);
	if (ep->ah)
		DESTROY(ep->ah);
	for (void **object = (void *[]){ ep->qp, ep->mr, ep->buffer, ep, recv_cq, send_cq, window,
					 pd, NULL };
	     *object; object++)
		DESTROY(*object);
}

static struct flow *open_flow(uint32_t epoch, unsigned int kind, uint32_t operations)
{
	return flow_open((struct flow_plan){ .seed = 4 * epoch + kind,
					     .operations = operations,
					     .window = FLOW_WINDOW_MAX - epoch % 4 * 200,
					     .srq = (epoch + kind) % 2,
					     .events = kind == 1 });
}

/* Returns the operations of this process. */
static uint64_t run_epoch(struct peer **peers, unsigned int peer_count, uint32_t epoch,
			  uint32_t operations)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	struct worker workers[1 + CHILDREN * FLOWS_PER_PEER] = {
		{ .flows = { open_flow(epoch, 2, operations), open_flow(epoch, 2, operations) },
		  .count = 2 }
	};
	unsigned int count = 1 + peer_count * FLOWS_PER_PEER;
	uint64_t verified = 0;

	connect_pair(flow_endpoint(workers[0].flows[0]), flow_endpoint(workers[0].flows[1]));
	for (unsigned int i = 0; i < count - 1; i++) {
		struct flow *flow = open_flow(epoch, i % FLOWS_PER_PEER, operations);

		connect_peer(flow_endpoint(flow), peers[i / FLOWS_PER_PEER]);
		workers[1 + i] = (struct worker){ .flows = { flow }, .count = 1 };
	}
	working = count;
	for (unsigned int i = 0; i < count; i++)
		assert_ok(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	for (unsigned int round = 0; working; round++) {
		churn(types[round % ARRAY_SIZE(types)]);
		sleep_ms(5);
	}
	for (unsigned int i = 0; i < peer_count; i++)
		peer_sync(peers[i]);
	for (struct worker *worker = workers; worker < workers + count; worker++) {
		assert_ok(pthread_join(worker->thread, NULL));
		for (unsigned int i = 0; i < worker->count; i++) {
			verified += flow_verified(worker->flows[i]);
			flow_close(worker->flows[i]);
		}
	}
	return verified;
}

static void soak(uint64_t total, uint32_t epochs)
{
	uint32_t operations = total / epochs / FLOWS_IN_ALL + 1;
	struct peer *peers[CHILDREN];
	struct footprint before = { 0 };
	unsigned int count = 0;
	uint64_t verified = 0;

	/* Each thread would get an arena, with its mappings, whenever it first allocates. */
	assert_true(mallopt(M_ARENA_MAX, 1));
	while (count < CHILDREN) {
		struct peer *peer = peer_fork();

		count = peer->in_child ? 0 : count;
		peers[count++] = peer;
		if (peer->in_child)
			break;
	}
	for (uint32_t epoch = 0; epoch < epochs; epoch++) {
		if (epoch == WARM_UP_EPOCHS)
			before = footprint();
		verified += run_epoch(peers, count, epoch, operations);
	}
	assert_no_growth(before);
	for (unsigned int i = 0; i < count; i++)
		peer_sync(peers[i]);
	if (peers[0]->in_child) {
		peer_send(peers[0], verified);
		return;
	}
	for (unsigned int i = 0; i < count; i++) {
		uint64_t theirs;

		peer_receive(peers[i], theirs);
		verified += theirs;
	}
	test_finish();
	print_message("%ju operations verified, %ju bytes, %ju RNR retries, %ju wake-ups\n",
		      (uintmax_t)verified, (uintmax_t)counter("tx_bytes"),
		      (uintmax_t)counter("rnr_retries"), (uintmax_t)counter("wakeups"));
	assert_in_range(verified, total, counter("tx_messages"));
	assert_int_equal(counter("error_completions") + counter("rejected_completions"), 0);
}

TEST(million_operations)
{
	soak(1000000, 10);
}

TEST(hundred_million_operations, slow)
{
	soak(100000000, 100);
}
