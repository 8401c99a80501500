/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What this process holds. */
#ifndef TESTS_TRUST_FOOTPRINT_H
#define TESTS_TRUST_FOOTPRINT_H

#include <stddef.h>

struct footprint {
	size_t descriptors, mappings;
	size_t heap, anonymous; /* bytes allocated, and resident outside files and links */
};

struct footprint footprint(void);
/* Prints both, and fails if the process has grown by more than the allocator's caches explain. */
void assert_no_growth(struct footprint before);

size_t open_descriptors(void);
size_t lines_with(const char *path, const char *text);
/* Resident bytes; a shared page is divided among the processes that have touched it. */
size_t proportional_resident(void);

#endif
