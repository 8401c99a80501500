// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/uverbs/numbers.h"

#include "device/link/link.h"
#include "device/link/local.h"

static struct {
	struct idmap qps;
	uint32_t blocks[UHCA_MAX_QP / BLOCK_NUMBERS];
	uint32_t held;
} numbers;

const struct device_part numbers_part = { NULL, NULL, &numbers, sizeof(numbers) };

struct idmap *qp_numbers(void)
{
	return &numbers.qps;
}

/* The caller has checked its limit, which is at most UHCA_MAX_QP. */
int number_take(struct idmap *map, void *value, uint32_t *number)
{
	if (map->count == numbers.held * BLOCK_NUMBERS) {
		int error = local_claim_block(&numbers.blocks[numbers.held]);

		if (error)
			return error;
		map->last_added = numbers.held++ * BLOCK_NUMBERS;
	}
	do {
		uint32_t place = map->last_added++ % (numbers.held * BLOCK_NUMBERS);

		*number = numbers.blocks[place / BLOCK_NUMBERS] << BLOCK_SHIFT |
			  place % BLOCK_NUMBERS;
	} while (idmap_get(map, *number));
	return idmap_set(map, *number, value);
}
