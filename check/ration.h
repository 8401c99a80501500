/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Limits costly work to one part in `share` of the time, after a burst. All zeroes is a full
 * ration. The caller locks.
 */
#ifndef UHCA_CHECK_RATION_H
#define UHCA_CHECK_RATION_H

#include <stdbool.h>

#include "util/util.h"

struct ration_terms {
	uint64_t share;
	uint64_t burst_ns;
};

struct ration {
	uint64_t paid_at; /* when all that was spent will have been earned */
};

static inline bool ration_allows(const struct ration *ration, struct ration_terms terms,
				 uint64_t now)
{
	return ration->paid_at <= now + terms.share * terms.burst_ns;
}

static inline void ration_charge(struct ration *ration, struct ration_terms terms, uint64_t began,
				 uint64_t cost)
{
	ration->paid_at = MAX(ration->paid_at, began) + terms.share * cost;
}

#endif
