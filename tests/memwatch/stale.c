// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Without --check, a registration on uhca0 follows its address, and a watch still tells. */
#include "tests/memwatch/replace.h"

/* Sends from the old key and is written to through it. */
static void check_new_pages_are_used(struct endpoint *a, struct endpoint *b, struct ibv_mr *mr)
{
	uint32_t length = mr->length;

	fill(mr->addr, length, 1);
	post_recv(b, .length = length);
	perform(a, .local = mr->addr, .lkey = mr->lkey, .length = length);
	expect_received(b, 0);
	assert_pattern(b->buffer, length, 1);

	fill(b->buffer, length, 2);
	perform(b, WRITE, .remote = (uintptr_t)mr->addr, .rkey = mr->rkey, .length = length);
	assert_pattern(mr->addr, length, 2);
}

TEST(an_old_key_reaches_the_new_pages)
{
	needs_uhca0("lets a registration follow its address");
	PAIR(a, b, .size = MIB);

	for (int i = 0; i < REPLACEMENTS; i++) {
		uint8_t *pages = map(MIB);
		struct uhca_watch *watched = watch(pages, MIB, 0);
		struct ibv_mr *mr = make_mr(pages, MIB, ACCESS_ALL);

		replacements[i].replace(pages, MIB);
		check_new_pages_are_used(a, b, mr);
		assert_int_equal(uhca_memwatch_query(watched), replacements[i].state);
	}
}

TEST(an_old_key_reaches_the_regrown_heap, plain)
{
	needs_uhca0("lets a registration follow its address");
	PAIR(a, b, .size = MIB);
	uint8_t *block = heap_block();
	struct ibv_mr *mr = make_mr(block, HEAP_BLOCK, ACCESS_ALL);

	recycle_heap_block(block);
	check_new_pages_are_used(a, b, mr);
}
