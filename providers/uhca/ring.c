// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "providers/uhca/ring.h"

#include <stdlib.h>

#include "providers/uhca/pd.h"

#define STRIDE_ALIGNMENT 16

static void *get_memory(struct ring *ring, struct uhca_pd *pd, size_t size)
{
	if (pd && pd->alloc) {
		void *memory =
			pd->alloc(&pd->ibv, pd->pd_context, size, UHCA_CACHE_LINE, ring->kind);

		if (memory != IBV_ALLOCATOR_USE_DEFAULT) {
			ring->allocator = pd;
			return memory;
		}
	}
	return aligned_alloc(UHCA_CACHE_LINE, size);
}

int ring_alloc(struct ring *ring, struct uhca_pd *pd, enum ring_kind kind, uint32_t entries,
	       uint32_t entry_size, uint32_t position)
{
	uint64_t size;

	*ring = (struct ring){ .mask = roundup_pow_of_two(entries) - 1,
			       .stride = align_up(entry_size, STRIDE_ALIGNMENT),
			       .kind = kind };
	size = align_up(sizeof(struct uhca_ring) + (ring->mask + 1ULL) * ring->stride,
			UHCA_CACHE_LINE);
	ring->shared = get_memory(ring, pd, size);
	if (!ring->shared)
		return uhca_refuse(ENOMEM, "no memory for a ring of %u entries (%" PRIu64 " bytes)",
				   ring->mask + 1, size);

	/* The entries stay untouched, so a long queue costs memory only as far as it is used. */
	*ring->shared = (struct uhca_ring){ .producer = position,
					    .consumer = position,
					    .mask = ring->mask,
					    .stride = ring->stride };
	return 0;
}

void ring_free(struct ring *ring)
{
	struct uhca_pd *pd = ring->allocator;

	if (!pd)
		free(ring->shared);
	else if (ring->shared)
		pd->free(&pd->ibv, pd->pd_context, ring->shared, ring->kind);
	ring->shared = NULL;
}
