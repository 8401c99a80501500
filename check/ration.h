/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Limits a costly check to a share of the time, so that it is made for every request of an
 * ordinary program and for a sample of a saturating stream. All zeroes is a full ration. The caller
 * locks.
 */
#ifndef UHCA_CHECK_RATION_H
#define UHCA_CHECK_RATION_H

#include <stdbool.h>

#include "util/util.h"

/* Small, because the shares of two checks in each of two processes add up in a round trip. */
#define RATION_SHARE 16

/* Of checks that take microseconds: what may be spent at once, and the most for one. */
#define BRIEF_BURST_NS (100 * NS_PER_US)
#define BRIEF_COST_NS (20 * NS_PER_US)

struct ration {
	uint64_t paid_at; /* when all that was spent will have been earned */
};

static inline bool ration_allows(const struct ration *ration, uint64_t now, uint64_t burst)
{
	return ration->paid_at <= now + RATION_SHARE * burst;
}

static inline void ration_charge(struct ration *ration, uint64_t began, uint64_t cost)
{
	ration->paid_at = MAX(ration->paid_at, began) + RATION_SHARE * cost;
}

/* A brief check that seems to have taken long was preempted, and is not charged for that. */
static inline void ration_charge_brief(struct ration *ration, uint64_t began)
{
	uint64_t cost = monotonic_ns() - began;

	ration_charge(ration, began, MIN(cost, BRIEF_COST_NS));
}

#endif
