// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Once the verb that revokes access has returned, no byte lands. */
#include "tests/lib/test.h"

#define ROUNDS 24
#define AFTER_EXEC "TEST_AFTER_EXEC"
/* Free in any new process, so that the next program can have the same address. */
#define FIXED_ADDRESS u64_to_ptr(0x2000000000)

static const uint32_t lengths[] = { 8, 4096, MIB };

static void deregister(struct endpoint *ep)
{
	DESTROY(ep->mr);
}

static void destroy_qp(struct endpoint *ep)
{
	DESTROY(ep->qp);
}

static void fail_qp(struct endpoint *ep)
{
	move_to(ep, IBV_QPS_ERR);
}

static void make_read_only(struct endpoint *ep)
{
	assert_ok(ibv_rereg_mr(ep->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
			       IBV_ACCESS_REMOTE_READ));
}

static void write_until_refused(struct peer *peer, struct endpoint *ep, uint32_t length,
				enum ibv_wc_status refusal)
{
	struct ibv_wc wc;

	fill(ep->buffer, length, 1);
	perform(ep, WRITE, .length = length);
	peer_sync(peer);
	do {
		post_send(ep, WRITE, .length = length);
		wc = next_wc(ep->send_cq);
	} while (!wc.status);
	assert_int_equal(wc.status, refusal);
}

static void revoke_under_writes(void (*revoke_access)(struct endpoint *ep), bool stop_initiator,
				enum ibv_wc_status refusal)
{
	struct peer *peer = peer_fork();

	for (unsigned int round = 0; round < MAX(scaled(ROUNDS), ARRAY_SIZE(lengths)); round++) {
		uint32_t length = lengths[round % ARRAY_SIZE(lengths)];
		/* Soft-RoCE takes a retry count of 7 for no limit, and is slow to acknowledge. */
		struct endpoint *ep = endpoint_to(peer, .size = MIB, .timeout = on_uhca0() ? 8 : 14,
						  .retry_cnt = 6);

		if (peer->in_child) {
			write_until_refused(peer, ep, length, refusal);
			peer_sync(peer);
			continue;
		}
		peer_sync(peer);
		usleep(50 * round);
		if (stop_initiator)
			peer_stop(peer);
		revoke_access(ep);
		memset(ep->buffer, 0, length);
		peer_continue(peer);
		peer_sync(peer);
		assert_zero(ep->buffer, length);
	}
}

TEST(key_dies_in_the_middle_of_writes)
{
	revoke_under_writes(deregister, false, IBV_WC_REM_ACCESS_ERR);
}

TEST(key_dies_while_the_initiator_is_stopped)
{
	revoke_under_writes(deregister, true, IBV_WC_REM_ACCESS_ERR);
}

TEST(reregistration_revokes_access_while_the_initiator_is_stopped)
{
	needs_uhca0("is known to re-register");
	revoke_under_writes(make_read_only, true, IBV_WC_REM_ACCESS_ERR);
}

TEST(destroying_the_qp_revokes_access_while_the_initiator_is_stopped)
{
	revoke_under_writes(destroy_qp, true, IBV_WC_RETRY_EXC_ERR);
}

TEST(failing_the_qp_revokes_access_while_the_initiator_is_stopped)
{
	revoke_under_writes(fail_qp, true, IBV_WC_RETRY_EXC_ERR);
}

TEST(deregistration_does_not_wait_for_an_initiator_that_was_killed)
{
	for (int round = 0; round < 6; round++) {
		struct peer *peer = peer_fork();
		struct endpoint *ep = endpoint_to(peer, .size = MIB);

		if (peer->in_child)
			write_until_refused(peer, ep, lengths[round % 3], IBV_WC_SUCCESS);
		peer_sync(peer);
		peer_kill(peer);
		deregister(ep);
		memset(ep->buffer, 0, MIB);
		settle();
		assert_zero(ep->buffer, MIB);
	}
}

TEST(read_never_returns_what_was_stored_after_its_key_died)
{
	struct peer *peer = peer_fork();

	for (unsigned int round = 0; round < MAX(scaled(ROUNDS), ARRAY_SIZE(lengths)); round++) {
		uint32_t length = lengths[round % ARRAY_SIZE(lengths)];
		struct endpoint *ep = endpoint_to(peer, .size = MIB);

		if (peer->in_child) {
			do
				post_send(ep, READ, .length = length);
			while (!next_wc(ep->send_cq).status);
			assert_zero(ep->buffer, length);
		} else {
			usleep(500 + 50 * round);
			peer_stop(peer);
			deregister(ep);
			fill(ep->buffer, length, 1);
			peer_continue(peer);
		}
		peer_sync(peer);
	}
}

TEST(lkey_dies_in_the_middle_of_its_send)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_to(peer, .size = 16 * MIB);

	needs_uhca0("stops with its process");
	post_recv(ep, .length = 16 * MIB);
	peer_sync(peer);
	if (!peer->in_child) {
		peer_stop(peer);
		post_send(ep, .length = 16 * MIB);
		deregister(ep);
		peer_continue(peer);
		expect_wc(ep->send_cq, 0, IBV_WC_LOC_PROT_ERR);
	}
}

static void *map_fixed_address(void)
{
	return mmap(FIXED_ADDRESS, PAGE, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
}

/* The program that the target becomes: it has memory where the region was, and watches it. */
__attribute__((constructor)) static void watch_after_exec(void)
{
	struct peer parent = { .in_child = true, .socket = STDIN_FILENO };

	if (!getenv(AFTER_EXEC))
		return;
	require(map_fixed_address() == FIXED_ADDRESS, "the address is taken");
	peer_sync(&parent);
	peer_sync(&parent);
	assert_zero(FIXED_ADDRESS, PAGE);
	_exit(0);
}

TEST(keys_die_when_the_target_calls_exec, plain)
{
	struct peer *peer = peer_fork();
	struct endpoint *ep = endpoint_to(peer, IMPATIENT);
	uint32_t rkey;

	if (peer->in_child) {
		rkey = make_mr(map_fixed_address(), PAGE, ACCESS_ALL)->rkey;
		peer_send(peer, rkey);
		peer_sync(peer);
		dup2(peer->socket, STDIN_FILENO);
		setenv(AFTER_EXEC, "1", 1);
		assert_ok(execl("/proc/self/exe", "watcher", NULL));
	}
	peer_receive(peer, rkey);
	fill(ep->buffer, 8, 1);
	for (int i = 0; i < 10; i++)
		perform(ep, WRITE, .length = 8, .remote = (uintptr_t)FIXED_ADDRESS, .rkey = rkey);
	peer_sync(peer);
	peer_sync(peer);
	complete(ep, IBV_WC_RETRY_EXC_ERR, WRITE, .length = 8, .remote = (uintptr_t)FIXED_ADDRESS,
		 .rkey = rkey);
	peer_sync(peer);
}
