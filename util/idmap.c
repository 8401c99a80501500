// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "util/idmap.h"

#include <errno.h>
#include <stdlib.h>

static struct idmap_node *ensure_child(struct idmap_node *node, uint8_t index)
{
	if (!node->child[index]) {
		node->child[index] = calloc(1, sizeof(*node));
		node->used += !!node->child[index];
	}
	return node->child[index];
}

static void free_child_if_empty(struct idmap_node *node, uint8_t index)
{
	struct idmap_node *child = node->child[index];

	if (child->used)
		return;
	free(child);
	node->child[index] = NULL;
	node->used--;
}

int idmap_set(struct idmap *map, uint32_t id, void *value)
{
	struct idmap_node *middle = ensure_child(&map->root, id >> 16);
	struct idmap_node *leaf;

	if (!middle)
		return ENOMEM;
	leaf = ensure_child(middle, id >> 8);
	if (!leaf) {
		free_child_if_empty(&map->root, id >> 16);
		return ENOMEM;
	}
	leaf->child[id % IDMAP_FANOUT] = value;
	leaf->used++;
	map->count++;
	return 0;
}

int idmap_add(struct idmap *map, void *value, uint32_t *id)
{
	if (map->count >= IDMAP_IDS - 1)
		return ENOMEM;
	do
		map->last_added = map->last_added % (IDMAP_IDS - 1) + 1;
	while (idmap_get(map, map->last_added));
	*id = map->last_added;
	return idmap_set(map, *id, value);
}

void idmap_remove(struct idmap *map, uint32_t id)
{
	struct idmap_node *middle = map->root.child[id >> 16];
	struct idmap_node *leaf = middle->child[(id >> 8) % IDMAP_FANOUT];

	leaf->child[id % IDMAP_FANOUT] = NULL;
	leaf->used--;
	map->count--;
	free_child_if_empty(middle, id >> 8);
	free_child_if_empty(&map->root, id >> 16);
}

void *idmap_next(const struct idmap *map, uint32_t *id)
{
	while (*id < IDMAP_IDS) {
		const struct idmap_node *middle = map->root.child[*id >> 16];
		const struct idmap_node *leaf =
			middle ? middle->child[(*id >> 8) % IDMAP_FANOUT] : NULL;

		if (!leaf)
			*id = (*id | (middle ? 0xff : 0xffff)) + 1;
		else if (leaf->child[*id % IDMAP_FANOUT])
			return leaf->child[*id % IDMAP_FANOUT];
		else
			(*id)++;
	}
	return NULL;
}
