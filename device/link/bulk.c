// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/link/bulk.h"

#include "device/link/shm_layout.h"

#define WINDOW_NS (150 * NS_PER_US)
#define WINDOWS 3
/* The wait before a way's next trial, in lengths of its last. That bounds what trials cost. */
#define TRIAL_INTERVAL 100
#define MARGIN 1.05
/* A rate that changes by this factor means that a thread has moved. */
#define UPHEAVAL 1.8

static void change_way(struct bulk_tuner *tuner, enum bulk_way way, uint32_t sent)
{
	tuner->way = way;
	tuner->settled_packet = sent;
	/* A sender runs ahead until the ring is full. */
	tuner->unsettled_bytes = way == BULK_CORE_TO_CORE ? SHM_NARROW_BYTES : 2 * SHM_DATA_BYTES;
}

static void end_trial(struct bulk_tuner *tuner, uint32_t sent, uint64_t now)
{
	enum bulk_way loser = tuner->way;

	if (tuner->rate > MARGIN * tuner->best_rate) {
		loser = tuner->best;
		tuner->best = tuner->way;
		tuner->best_rate = tuner->rate;
	} else {
		change_way(tuner, tuner->best, sent);
	}
	tuner->rate_at_trial = tuner->best_rate;
	tuner->next_trial[loser] =
		now + TRIAL_INTERVAL * MIN(now - tuner->trial_start, 4 * NS_PER_MS);
}

static void consider_trial(struct bulk_tuner *tuner, uint32_t sent, uint64_t now)
{
	bool upheaval = tuner->rate > UPHEAVAL * tuner->rate_at_trial ||
			tuner->rate_at_trial > UPHEAVAL * tuner->rate;

	tuner->best_rate = tuner->rate;
	if (upheaval) {
		tuner->rate_at_trial = tuner->rate;
		for (enum bulk_way way = 0; way < BULK_WAYS; way++)
			tuner->next_trial[way] = 0;
	}
	for (enum bulk_way way = 0; way < BULK_WAYS; way++) {
		if (way != tuner->best && now >= tuner->next_trial[way]) {
			tuner->trial_start = now;
			change_way(tuner, way, sent);
			return;
		}
	}
}

void bulk_tune(struct bulk_tuner *tuner, uint32_t sent, uint32_t consumed, uint64_t now)
{
	uint32_t bytes = tuner->unchecked_bytes;

	tuner->unchecked_bytes = 0;
	if (tuner->unsettled_bytes > 0) {
		if (sent - consumed <= sent - tuner->settled_packet)
			tuner->unsettled_bytes -= bytes;
	} else {
		tuner->window_bytes += bytes;
		if (now - tuner->window_start < WINDOW_NS)
			return;
		tuner->rate = MAX(tuner->rate, (double)tuner->window_bytes /
						       (double)(now - tuner->window_start));
		tuner->windows++;
	}
	tuner->window_start = now;
	tuner->window_bytes = 0;
	if (tuner->windows < WINDOWS)
		return;

	if (tuner->way == tuner->best)
		consider_trial(tuner, sent, now);
	else
		end_trial(tuner, sent, now);
	tuner->windows = 0;
	tuner->rate = 0;
}
