// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* fork(), system() and exec leave the parent's traffic and memory alone. */
#include <signal.h>

#include "tests/lib/test.h"

static void run_program(void)
{
	/* NOLINTNEXTLINE(cert-env33-c): system() is what is being tested */
	assert_ok(system("exit 0"));
}

static void fork_and_exec(void)
{
	struct peer *child = peer_fork();

	if (child->in_child)
		execlp("true", "true", NULL);
	assert_ok(peer_wait(child));
}

/* exit() runs the libraries' destructors in the child. */
static void fork_and_exit(void)
{
	struct peer *child = peer_fork();

	if (child->in_child)
		exit(0);
	assert_ok(peer_wait(child));
}

static void stream_across(void (*interruption)(void))
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_to(peer, .size = 2 * MIB);

	for (int round = 0; round < 4; round++) {
		fill(ep->buffer, MIB, round);
		post_recv(ep, .offset = MIB, .length = MIB);
		post_send(ep, .length = MIB);
		if (!peer->in_child)
			interruption();
		expect_sent(ep, 0);
		expect_received(ep, 0);
		assert_pattern(ep->buffer + MIB, MIB, round);
	}
}

TEST(traffic_survives_fork)
{
	stream_across(fork_and_exit);
}

TEST(traffic_survives_system)
{
	stream_across(run_program);
}

TEST(traffic_survives_fork_and_exec)
{
	stream_across(fork_and_exec);
}

TEST(traffic_survives_fork_after_ibv_fork_init)
{
	assert_ok(ibv_fork_init());
	stream_across(fork_and_exec);
	stream_across(run_program);
}

static void share_a_page_with_a_child(void)
{
	PAIR(a, b);
	uint8_t *page = map(PAGE), *upper = page + PAGE / 2;
	struct ibv_mr *mr = make_mr(upper, PAGE / 2, ACCESS_ALL);
	struct peer *child = peer_fork();
	int status;

	if (child->in_child) {
		fill(page, PAGE / 2, 1);
		exit(0);
	}
	status = peer_wait(child);
	if (on_uhca0())
		assert_ok(status);
	fill(a->buffer, PAGE / 2, 2);
	perform(a, WRITE, .remote = (uintptr_t)upper, .rkey = mr->rkey, .length = PAGE / 2);
	assert_pattern(upper, PAGE / 2, 2);
	assert_zero(page, PAGE / 2);
}

TEST(child_may_write_to_a_page_that_holds_a_region)
{
	share_a_page_with_a_child();
}

TEST(child_may_write_to_a_page_that_holds_a_region_after_ibv_fork_init)
{
	assert_ok(ibv_fork_init());
	share_a_page_with_a_child();
}

TEST(child_can_open_the_device_afresh_and_talk_to_its_parent)
{
	PAIR(a, b);
	struct endpoint *ep;
	struct peer *peer;

	assert_delivers(a, b);
	peer = peer_fork();
	ep = endpoint_to(peer);
	assert_int_not_equal(ep->self.qpn, ep->remote.qpn);
	post_recv(ep, .offset = LENGTH);
	perform(ep);
	expect_received(ep, 0);
	if (!peer->in_child)
		assert_delivers(a, b);
}

TEST(surviving_child_does_not_hide_its_parents_death)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_to(peer, IMPATIENT);
	char byte;

	needs_uhca0("leaves a child nothing of its parent's");
	post_recv(ep);
	post_recv(ep);
	peer_sync(peer);
	perform(ep);
	/* The grandchild lives until the test closes its end of the socket. */
	if (peer->in_child && !fork()) {
		peer_sync(peer);
		while (read(peer->socket, &byte, 1) > 0)
			;
		raise(SIGKILL);
	}
	if (peer->in_child)
		pause();
	peer_sync(peer);
	peer_kill(peer);
	complete(ep, IBV_WC_RETRY_EXC_ERR);
}

TEST(child_does_not_count_its_parents_traffic)
{
	PAIR(a, b);

	needs_uhca0("has these counters");
	assert_delivers(a, b);
	fork_and_exit();
	test_finish();
	assert_int_equal(counter("tx_messages"), 1);
}

TEST(child_frees_device_memory_on_an_inherited_context, plain)
{
	struct ibv_alloc_dm_attr attr = { .length = LENGTH };
	struct ibv_context *inherited = context();
	size_t all = device_attr().max_dm_size;
	struct ibv_dm *dm;
	struct peer *child;

	needs_uhca0("gives a child a copy of device memory");
	dm = OWN(ibv_alloc_dm(inherited, &attr));
	child = peer_fork();
	if (child->in_child) {
		attr.length = all / 2 + 1;
		for (int i = 0; i < 2; i++) {
			struct ibv_dm *own_dm = ibv_alloc_dm(inherited, &attr);

			assert_non_null(own_dm);
			assert_ok(ibv_free_dm(own_dm));
		}
		assert_ok(ibv_free_dm(dm));
		exit(0);
	}
	assert_ok(peer_wait(child));
}
