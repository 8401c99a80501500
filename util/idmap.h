/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A map from 24-bit numbers (QP numbers, key indices, handles) to pointers: three loads for a
 * look-up, and memory only where numbers are in use. All zeroes is an empty map, which owns no
 * memory. The caller locks.
 */
#ifndef UHCA_UTIL_IDMAP_H
#define UHCA_UTIL_IDMAP_H

#include "util/util.h"

#define IDMAP_FANOUT 256
#define IDMAP_IDS (1U << 24)

struct idmap_node {
	void *child[IDMAP_FANOUT];
	unsigned int used;
};

struct idmap {
	struct idmap_node root;
	uint32_t count;
	uint32_t last_added;
};

/* Any `id` is safe to ask for. */
static inline void *idmap_get(const struct idmap *map, uint32_t id)
{
	const struct idmap_node *node;

	if (unlikely(id >= IDMAP_IDS))
		return NULL;
	node = map->root.child[id >> 16];
	if (unlikely(!node))
		return NULL;
	node = node->child[(id >> 8) % IDMAP_FANOUT];
	return likely(node) ? node->child[id % IDMAP_FANOUT] : NULL;
}

/* Maps `id`, which is free and below IDMAP_IDS, to `value`, which is not NULL. 0 or ENOMEM. */
int idmap_set(struct idmap *map, uint32_t id, void *value);

/* Maps the next free id but 0, going round so that old ids stay dead for long. 0 or ENOMEM. */
int idmap_add(struct idmap *map, void *value, uint32_t *id);

/* `id` is in the map. */
void idmap_remove(struct idmap *map, uint32_t id);

/* Returns the value of the first id at or after *id, and stores that id; NULL at the end. */
void *idmap_next(const struct idmap *map, uint32_t *id);

/* The body may remove entries. */
#define idmap_foreach(map, id, value) \
	for (uint32_t id = 0; ((value) = idmap_next(map, &(id))); (id)++)

#endif
