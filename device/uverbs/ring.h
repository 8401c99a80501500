/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The rings that the provider names in its commands. */
#ifndef UHCA_DEVICE_UVERBS_RING_H
#define UHCA_DEVICE_UVERBS_RING_H

#include <stdbool.h>
#include <stddef.h>

#include "kernel-abi/uhca-rings.h"

/* Whether the ring exists, and has room for so many entries of that size. Explains a no. */
bool ring_fits(const struct uhca_ring *ring, uint32_t entries, size_t entry_size);

/* Moves a queue to a new ring that holds `size` entries. 0, or EINVAL if they are more. */
int ring_move(struct uhca_ring **ring, struct uhca_ring *to, uint32_t size);

static inline size_t recv_wqe_size(uint32_t sges)
{
	return sizeof(struct uhca_recv_wqe) + sges * sizeof(struct uhca_sge);
}

#endif
