// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Every process talks to every other, under the usual limit on descriptors. */
#include <sys/resource.h>

#include "tests/lib/test.h"
#include "tests/trust/footprint.h"

#define RANKS 64
#define PAIRS (RANKS * (RANKS - 1) / 2)
#define DESCRIPTORS 1024
#define DEPTH 128

static unsigned int rank;
/* Rank 0 has one for each child, and a child has the first, for rank 0. */
static struct peer *peers[RANKS];
static struct endpoint *eps[RANKS];

#define for_each_other(other) \
	for (unsigned int other = (rank + 1) % RANKS; other != rank; other = (other + 1) % RANKS)

/* Each rank gives `size` bytes, and gets all of them in the order of the ranks. */
static void all_gather(const void *mine, void *all, size_t size)
{
	if (rank) {
		peer_write(peers[0], mine, size);
		peer_read(peers[0], all, RANKS * size);
		return;
	}
	memcpy(all, mine, size);
	for_each_other(other) peer_read(peers[other], (char *)all + other * size, size);
	for_each_other(other) peer_write(peers[other], all, RANKS * size);
}

static size_t sum_over_ranks(size_t mine)
{
	size_t all[RANKS], sum = 0;

	all_gather(&mine, all, sizeof(mine));
	for (unsigned int i = 0; i < RANKS; i++)
		sum += all[i];
	return sum;
}

static void barrier(void)
{
	sum_over_ranks(0);
}

static void fork_ranks(void)
{
	assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ DESCRIPTORS, DESCRIPTORS }));
	for (unsigned int child = 1; child < RANKS && !rank; child++) {
		struct peer *peer = peer_fork();

		rank = peer->in_child ? child : 0;
		peers[rank ? 0 : child] = peer;
	}
}

static void connect_ranks(struct ibv_cq *cq)
{
	struct address mine[RANKS] = { 0 }, (*all)[RANKS] = (void *)map(RANKS * sizeof(mine));

	for_each_other(other)
	{
		eps[other] =
			make_endpoint(.send_cq = cq, .recv_cq = cq, .depth = DEPTH, .size = PAGE);
		mine[other] = eps[other]->self;
	}
	all_gather(mine, all, sizeof(mine));
	for_each_other(other) connect_to(eps[other], all[other][rank]);
	DESTROY(all);
	barrier();
}

/* To all at once, so that processes also call each other at the same moment. */
static void exchange_small(struct ibv_cq *cq, unsigned int round)
{
	for_each_other(other)
	{
		struct endpoint *ep = eps[other];

		fill(ep->buffer, LENGTH, round * RANKS + rank);
		post_recv(ep, .offset = LENGTH);
		for (int i = 1; i < DEPTH; i++)
			post_send(ep, WRITE, .remote_offset = 2 * LENGTH, .flags = 0);
		post_send(ep);
	}
	for (int i = 0; i < 2 * (RANKS - 1); i++)
		expect_wc(cq, 0, IBV_WC_SUCCESS);
	for_each_other(other)
	{
		assert_pattern(eps[other]->buffer + LENGTH, LENGTH, round * RANKS + other);
		assert_pattern(eps[other]->buffer + 2 * LENGTH, LENGTH, round * RANKS + other);
	}
	barrier();
}

static void exchange_large(size_t length)
{
	uint8_t *buffer = map(2 * length);
	struct ibv_mr *mr = make_mr(buffer, 2 * length, ACCESS_ALL);
	struct address mine = { .buffer = (uintptr_t)buffer, .rkey = mr->rkey }, all[RANKS];

	fill(buffer, length, rank);
	all_gather(&mine, all, sizeof(mine));
	for_each_other(other)
	{
		perform(eps[other], READ, .local = buffer + length, .lkey = mr->lkey,
			.length = length, .remote = all[other].buffer, .rkey = all[other].rkey);
		assert_pattern(buffer + length, length, other);
	}
	barrier();
	DESTROY(mr);
	DESTROY(buffer);
	barrier();
}

static void all_to_all(unsigned int small_rounds, size_t large)
{
	size_t resident, links, descriptors;
	struct ibv_cq *cq;

	fork_ranks();
	cq = make_cq(4 * RANKS);
	connect_ranks(cq);
	for (unsigned int round = 0; round < small_rounds; round++)
		exchange_small(cq, round);
	exchange_large(large);

	resident = sum_over_ranks(proportional_resident());
	links = sum_over_ranks(lines_with("/proc/self/maps", "uhca-link")) / 2;
	descriptors = sum_over_ranks(open_descriptors()) / RANKS;
	test_finish();
	print_message(
		"%zu KiB resident a pair, %zu links for %d pairs, %zu descriptors a process\n",
		resident / PAIRS / KIB, links, PAIRS, descriptors);
	assert_int_equal(counter("tx_messages"), 2 * PAIRS * (small_rounds * DEPTH + 1));
	assert_in_range(resident / PAIRS, 1, MIB - 1);
}

TEST(all_to_all_works)
{
	all_to_all(1, 16 * KIB);
}

/* Enough of each size to go round its ring. */
TEST(all_to_all_with_every_ring_filled, slow)
{
	all_to_all(5, 2 * MIB);
}
