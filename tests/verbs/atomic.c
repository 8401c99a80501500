// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Compare-and-swap, fetch-and-add and atomic write. */
#include "tests/lib/test.h"

#define word(ep, index) (((uint64_t *)(ep)->buffer)[index])

TEST(fetch_and_add_returns_the_old_value_and_wraps)
{
	PAIR(a, b);
	struct ibv_wc wc;

	word(b, 0) = UINT64_MAX - 1;
	wc = perform(a, FETCH_ADD, .compare_add = 5);
	assert_int_equal(wc.opcode, IBV_WC_FETCH_ADD);
	assert_int_equal(wc.byte_len, 8);
	assert_int_equal(word(a, 0), UINT64_MAX - 1);
	assert_int_equal(word(b, 0), 3);
	assert_int_equal(word(b, 1), 0);
}

TEST(compare_and_swap_swaps_only_on_a_match)
{
	const uint64_t old = 0x0102030405060708, new = 0x1112131415161718;

	PAIR(a, b);
	word(b, 0) = old;
	perform(a, CMP_SWAP, .compare_add = (uint32_t)old, .swap = new);
	assert_int_equal(word(a, 0), old);
	assert_int_equal(word(b, 0), old);
	assert_int_equal(perform(a, CMP_SWAP, .offset = 8, .compare_add = old, .swap = new).opcode,
			 IBV_WC_COMP_SWAP);
	assert_int_equal(word(a, 1), old);
	assert_int_equal(word(b, 0), new);
}

TEST(result_may_land_at_any_alignment)
{
	PAIR(a, b);

	fill(b->buffer, 8, 1);
	perform(a, FETCH_ADD, .offset = 3);
	assert_pattern(a->buffer + 3, 8, 1);
}

TEST(misaligned_atomic_is_an_invalid_request)
{
	for (int offset = 1; offset < 8; offset += 3) {
		PAIR(a, b);

		complete(a, IBV_WC_REM_INV_REQ_ERR, FETCH_ADD, .remote_offset = offset,
			 .compare_add = 1);
		assert_zero(b->buffer, 16);
		if (on_uhca0())
			expect_event(IBV_EVENT_QP_REQ_ERR, b->qp);
	}
}

TEST(atomic_without_room_for_its_result_changes_nothing)
{
	PAIR(a, b);

	if (!try_send(a, FETCH_ADD, .length = 4, .compare_add = 1))
		expect_wc(a->send_cq, 0, IBV_WC_LOC_LEN_ERR);
	settle();
	assert_zero(b->buffer, 8);
}

TEST(atomics_from_several_processes_lose_no_update)
{
	enum {
		CHILDREN = 3,
		BATCH = 50
	};
	const unsigned int batches = scaled(100);
	uint64_t *total = (uint64_t *)map(PAGE);
	struct ibv_mr *mr = make_mr(total, PAGE, ACCESS_ALL);
	uint32_t rkey = mr->rkey;
	struct peer *peers[CHILDREN];

	for (int i = 0; i < CHILDREN; i++) {
		struct endpoint *ep;

		peers[i] = peer_fork();
		ep = endpoint_to(peers[i]);
		if (!peers[i]->in_child)
			continue;
		for (unsigned int batch = 0; batch < batches; batch++) {
			for (size_t n = 0; n < BATCH; n++)
				post_send(ep, FETCH_ADD, .offset = 8 * n,
					  .remote = (uintptr_t)total, .rkey = rkey,
					  .compare_add = 1);
			for (int n = 0; n < BATCH; n++) {
				expect_sent(ep, 0);
				assert_true(!n || word(ep, n) > word(ep, n - 1));
			}
		}
		peer_sync(peers[i]);
		return;
	}
	for (int i = 0; i < CHILDREN; i++)
		peer_sync(peers[i]);
	assert_int_equal(*total, CHILDREN * BATCH * batches);
}

TEST(atomics_behind_a_retried_send_are_executed_once)
{
	PAIR(a, b);

	post_send(a, FETCH_ADD, .compare_add = 1, .flags = 0);
	post_send(a, .num_sge = 0, .flags = 0);
	post_send(a, FETCH_ADD, .offset = 8, .compare_add = 10);
	expect_no_wc(a->send_cq);
	post_recv(b, .num_sge = 0);
	expect_sent(a, 0);
	assert_int_equal(word(a, 1), 1);
	assert_int_equal(word(b, 0), 11);
}

static struct ibv_wc atomic_write(struct endpoint *ep, size_t offset, uint64_t value)
{
	ibv_wr_start(ep->qpx);
	ep->qpx->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_atomic_write(ep->qpx, ep->remote.rkey, ep->remote.buffer + offset, &value);
	assert_ok(ibv_wr_complete(ep->qpx));
	return next_wc(ep->send_cq);
}

TEST(atomic_write_stores_one_aligned_word)
{
	needs_uhca0("is known to have atomic write");
	PAIR(a, b, .send_ops = IBV_QP_EX_WITH_ATOMIC_WRITE, .max_inline = 8);
	struct ibv_wc wc = atomic_write(a, 8, 0x0102030405060708);

	assert_ok(wc.status);
	assert_int_equal(wc.opcode, IBV_WC_ATOMIC_WRITE);
	assert_int_equal(word(b, 1), 0x0102030405060708);
	assert_int_equal(atomic_write(a, 20, UINT64_MAX).status, IBV_WC_REM_INV_REQ_ERR);
	assert_zero(b->buffer + 16, 16);
}
