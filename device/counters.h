/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the device has done in this process. Counted under the device lock; read by any thread. */
#ifndef UHCA_DEVICE_COUNTERS_H
#define UHCA_DEVICE_COUNTERS_H

#include <stdatomic.h>
#include <stdint.h>

enum counter {
	COUNT_TX_MESSAGES,
	COUNT_TX_BYTES,
	COUNT_RX_MESSAGES,
	COUNT_RX_BYTES,
	COUNT_DIRECT_MESSAGES,
	COUNT_RETRIES,
	COUNT_RNR_RETRIES,
	COUNT_DROPPED_PACKETS,
	COUNT_ERROR_COMPLETIONS,
	COUNT_REJECTED_COMPLETIONS,
	COUNT_WAKEUPS,
	COUNTERS,
};

extern _Atomic uint64_t counters[COUNTERS] __attribute__((visibility("hidden")));
extern const char *const counter_names[COUNTERS];

/* Writers exclude each other, so this needs no atomic instruction. */
static inline void count(enum counter counter, uint64_t amount)
{
	uint64_t value = atomic_load_explicit(&counters[counter], memory_order_relaxed);

	atomic_store_explicit(&counters[counter], value + amount, memory_order_relaxed);
}

void counters_reset(void);

/* Appends the counts as one line of JSON to the file that UHCA_COUNTERS names, if any. */
void counters_write(void);

#endif
