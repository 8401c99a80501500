/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* QP numbers, taken from the blocks that this process holds, so that a number also finds its
 * process. */
#ifndef UHCA_DEVICE_UVERBS_NUMBERS_H
#define UHCA_DEVICE_UVERBS_NUMBERS_H

#include "device/objects.h"
#include "util/idmap.h"

extern const struct device_part numbers_part;

/* Maps a number that is free in `map` to `value`, going round the blocks. 0 or errno. */
int number_take(struct idmap *map, void *value, uint32_t *number);

/* All QPs of the process, by number. */
struct idmap *qp_numbers(void);

static inline struct qp *qp_by_number(uint32_t qpn)
{
	return idmap_get(qp_numbers(), qpn);
}

#endif
