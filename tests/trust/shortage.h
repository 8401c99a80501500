/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Makes memory or descriptors run out. */
#ifndef TESTS_TRUST_SHORTAGE_H
#define TESTS_TRUST_SHORTAGE_H

#include <stdbool.h>

struct shortage {
	/* From now on, only so many more can be had. */
	void (*begin)(int left);
	void (*end)(void);
	int error;
};

/* Memory is what malloc() and its kin and mmap() give to any thread. */
extern const struct shortage memory_shortage, descriptor_shortage;

/* Blocks that are allocated and not freed. */
long live_allocations(void);

#endif
