/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Finds replaced pages where a watch cannot, as in a container. The mappings under a range are
 * tagged with MADV_RANDOM, which is only a hint to the kernel, but shows in /proc/self/smaps and
 * does not outlive the mapping. Reading that file is slow, so it is read only when a replacement
 * may have happened: when there has been a page fault, or a page that is used is missing.
 *
 * It cannot tell what replaced the pages, and does not see madvise(). The caller locks.
 */
#ifndef UHCA_CHECK_TAGS_H
#define UHCA_CHECK_TAGS_H

#include <stdbool.h>

#include "memwatch/intervals.h"

struct tag {
	struct interval pages;
	bool *lost; /* for each page; NULL until one is */
};

/* False if the pages cannot be tagged. */
bool tag_add(struct tag *tag, struct range pages);
void tag_remove(struct tag *tag);
/* For `pages` that are about to be used. */
bool tag_is_lost(const struct tag *tag, struct range pages);
/* For a forked child. */
void tags_forget(void);

#endif
