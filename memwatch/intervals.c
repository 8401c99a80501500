// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * A treap, ordered by start and then by node address. A hash of the node's address stands in for
 * the random priority, which keeps the depth, and so the recursion, logarithmic.
 */
#include "memwatch/intervals.h"

#include <stdbool.h>
#include <stddef.h>

/* NOLINTBEGIN(misc-no-recursion) */

static uint64_t priority(const struct interval *node)
{
	uint64_t hash = (uintptr_t)node * 0x9e3779b97f4a7c15ULL;

	return (hash ^ (hash >> 32)) * 0x9e3779b97f4a7c15ULL;
}

static bool precedes(const struct interval *a, const struct interval *b)
{
	if (a->range.start != b->range.start)
		return a->range.start < b->range.start;
	return (uintptr_t)a < (uintptr_t)b;
}

static struct interval *updated(struct interval *node)
{
	node->max_end = node->range.end;
	if (node->left && node->left->max_end > node->max_end)
		node->max_end = node->left->max_end;
	if (node->right && node->right->max_end > node->max_end)
		node->max_end = node->right->max_end;
	return node;
}

/* Divides `tree` into what precedes `key` and what follows it. `key` itself is left out. */
static void split(struct interval *tree, const struct interval *key, struct interval **low,
		  struct interval **high)
{
	if (!tree) {
		*low = NULL;
		*high = NULL;
	} else if (tree == key) {
		*low = tree->left;
		*high = tree->right;
	} else if (precedes(tree, key)) {
		split(tree->right, key, &tree->right, high);
		*low = updated(tree);
	} else {
		split(tree->left, key, low, &tree->left);
		*high = updated(tree);
	}
}

static struct interval *join(struct interval *low, struct interval *high)
{
	if (!low || !high)
		return low ? low : high;
	if (priority(low) > priority(high)) {
		low->right = join(low->right, high);
		return updated(low);
	}
	high->left = join(low, high->left);
	return updated(high);
}

/* The first node past `after` that starts below `below` and ends above `above`. */
static struct interval *search(struct interval *tree, uintptr_t below, uintptr_t above,
			       const struct interval *after)
{
	for (; tree && tree->max_end > above; tree = tree->right) {
		bool eligible = !after || precedes(after, tree);
		struct interval *found = eligible ? search(tree->left, below, above, after) : NULL;

		if (found || tree->range.start >= below)
			return found;
		if (eligible && tree->range.end > above)
			return tree;
	}
	return NULL;
}

/* NOLINTEND(misc-no-recursion) */

void intervals_insert(struct intervals *set, struct interval *node)
{
	struct interval *low, *high;

	node->left = NULL;
	node->right = NULL;
	split(set->root, node, &low, &high);
	set->root = join(join(low, updated(node)), high);
}

void intervals_remove(struct intervals *set, struct interval *node)
{
	struct interval *low, *high;

	split(set->root, node, &low, &high);
	set->root = join(low, high);
}

struct interval *intervals_overlapping(const struct intervals *set, struct range range,
				       const struct interval *after)
{
	return search(set->root, range.end, range.start, after);
}

struct interval *intervals_containing(const struct intervals *set, struct range range)
{
	return search(set->root, range.start + 1, range.end - 1, NULL);
}
