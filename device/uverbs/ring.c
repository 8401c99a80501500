// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/uverbs/ring.h"

#include <errno.h>
#include <string.h>

#include "util/log.h"
#include "util/util.h"

bool ring_fits(const struct uhca_ring *ring, uint32_t entries, size_t entry_size)
{
	if (ring && powerof2(ring->mask + 1ULL) && entries <= ring->mask + 1ULL &&
	    entry_size <= ring->stride)
		return true;
	return uhca_refuse(false, "the ring cannot hold %u entries of %zu bytes", entries,
			   entry_size);
}

int ring_move(struct uhca_ring **ring, struct uhca_ring *to, uint32_t size)
{
	struct uhca_ring *from = *ring;
	uint32_t producer = atomic_load(&from->producer);
	uint32_t consumer = atomic_load(&from->consumer);

	if (producer - consumer > size)
		return uhca_refuse(EINVAL, "cannot resize a queue that holds %u entries to %u",
				   producer - consumer, size);
	if (!ring_fits(to, size, from->stride))
		return EINVAL;
	for (uint32_t position = consumer; position != producer; position++)
		memcpy(uhca_ring_entry(to, position), uhca_ring_entry(from, position),
		       from->stride);
	atomic_store(&to->producer, producer);
	atomic_store(&to->consumer, consumer);
	atomic_store(&to->flags, atomic_load(&from->flags));
	*ring = to;
	return 0;
}
