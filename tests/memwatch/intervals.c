// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "memwatch/intervals.h"

#include "tests/lib/test.h"

#define NODES 200

static struct range random_range(uint64_t *seed)
{
	uintptr_t start = random_below(seed, 500);

	return (struct range){ start, start + 1 + random_below(seed, 40) };
}

TEST(searches_agree_with_a_linear_scan)
{
	static struct interval nodes[NODES];
	bool present[NODES] = { 0 };
	struct intervals set = { 0 };
	uint64_t seed = 5;

	for (unsigned int round = 0; round < scaled(20000); round++) {
		struct range asked = random_range(&seed);
		unsigned int pick = random_below(&seed, NODES), overlaps = 0, containers = 0;
		struct interval *node = NULL;

		if (present[pick]) {
			intervals_remove(&set, &nodes[pick]);
		} else {
			nodes[pick].range = random_range(&seed);
			intervals_insert(&set, &nodes[pick]);
		}
		present[pick] = !present[pick];

		for (int i = 0; i < NODES; i++) {
			struct range both = range_intersection(nodes[i].range, asked);

			overlaps += present[i] && both.start < both.end;
			containers += present[i] && !memcmp(&both, &asked, sizeof(both));
		}
		for (; (node = intervals_overlapping(&set, asked, node)); overlaps--)
			assert_true(present[node - nodes] && node->range.start < asked.end &&
				    node->range.end > asked.start);
		assert_int_equal(overlaps, 0);
		node = intervals_containing(&set, asked);
		assert_int_equal(!node, !containers);
		assert_true(!node ||
			    (node->range.start <= asked.start && node->range.end >= asked.end));
	}
}
