// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "util/idmap.h"
#include "tests/lib/test.h"

#define SAMPLES 512

static void *value_for(uint32_t id)
{
	return u64_to_ptr(id + 1ULL);
}

static void expect_no_memory_held(const struct idmap *map)
{
	assert_int_equal(map->count, 0);
	for (int i = 0; i < IDMAP_FANOUT; i++)
		assert_null(map->root.child[i]);
}

TEST(id_out_of_range_is_absent)
{
	struct idmap map = {};

	assert_ok(idmap_set(&map, 5, &map));
	assert_null(idmap_get(&map, IDMAP_IDS + 5));
	assert_null(idmap_get(&map, UINT32_MAX));
	idmap_remove(&map, 5);
	expect_no_memory_held(&map);
}

/* Rising, from 0 to the last id, and on both sides of the boundaries of each level. */
static uint32_t sample(unsigned int index)
{
	static const uint32_t bytes[8] = { 0, 1, 2, 100, 127, 128, 254, 255 };

	return bytes[index >> 6] << 16 | bytes[index >> 3 & 7] << 8 | bytes[index & 7];
}

static void expect_walk(const struct idmap *map, const bool *present)
{
	uint32_t id = 0;

	for (unsigned int i = 0; i < SAMPLES; i++) {
		assert_ptr_equal(idmap_get(map, sample(i)),
				 present[i] ? value_for(sample(i)) : NULL);
		if (!present[i])
			continue;
		assert_ptr_equal(idmap_next(map, &id), value_for(sample(i)));
		assert_int_equal(id++, sample(i));
	}
	assert_null(idmap_next(map, &id));
}

TEST(map_agrees_with_an_array)
{
	unsigned short seed[3] = { 1, 2, 3 };
	bool present[SAMPLES] = {};
	struct idmap map = {};
	void *value;

	for (int step = 0; step < 3000; step++) {
		unsigned int i = nrand48(seed) % SAMPLES;

		if (present[i])
			idmap_remove(&map, sample(i));
		else
			assert_ok(idmap_set(&map, sample(i), value_for(sample(i))));
		present[i] = !present[i];
		if (step < 20 || step % 100 == 0)
			expect_walk(&map, present);
	}
	idmap_foreach(&map, id, value) {
		assert_ptr_equal(value, value_for(id));
		idmap_remove(&map, id);
	}
	expect_no_memory_held(&map);
}

TEST(added_ids_go_round_and_skip_zero_and_the_taken)
{
	static const uint32_t expected[] = { IDMAP_IDS - 1, 1, 3 };
	struct idmap map = { .last_added = IDMAP_IDS - 2 };
	uint32_t id;

	assert_ok(idmap_set(&map, 2, &map));
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		assert_ok(idmap_add(&map, &map, &id));
		assert_int_equal(id, expected[i]);
		idmap_remove(&map, id);
	}
	idmap_remove(&map, 2);
	expect_no_memory_held(&map);
}
