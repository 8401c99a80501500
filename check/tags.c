// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "check/tags.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "check/ration.h"
#include "check/report.h"
#include "memwatch/maps.h"

#define RESIDENCE_PAGES 512

/* A scan can take as long as thousands of requests, and any page fault calls for one. */
static const struct ration_terms scan_terms = { .share = 2, .burst_ns = 250 * NS_PER_MS };

static struct {
	struct intervals tags;
	struct ration scans;
	long faults; /* at the last scan */
	struct map_budget budget;
	bool noted_sampling, noted_failure;
} state;

void tags_forget(void)
{
	memset(&state, 0, sizeof(state));
}

static size_t page_index(const struct tag *tag, uintptr_t address)
{
	return (address - tag->pages.range.start) / page_size();
}

static void lose(struct range untagged)
{
	struct interval *node = NULL;

	while (untagged.start < untagged.end &&
	       (node = intervals_overlapping(&state.tags, untagged, node))) {
		struct tag *tag = container_of(node, struct tag, pages);
		struct range pages = range_intersection(untagged, node->range);
		size_t first = page_index(tag, pages.start);

		if (!tag->lost)
			tag->lost = calloc(page_index(tag, node->range.end), sizeof(bool));
		if (tag->lost)
			memset(tag->lost + first, true, page_index(tag, pages.end) - first);
	}
}

/* Each mapping is a line that starts with its range, then fields, of which VmFlags is the last. */
static int scan(void)
{
	FILE *file = fopen("/proc/thread-self/smaps", "re");
	uintptr_t tagged_end = 0, last = state.tags.root->max_end;
	struct range mapping = { 0 };
	char *line = NULL, *rest;
	size_t size = 0;
	int error;

	if (!file)
		return errno;
	while (mapping.start < last && getline(&line, &size, file) > 0) {
		if (!isupper((unsigned char)line[0])) {
			mapping.start = strtoull(line, &rest, 16);
			mapping.end = strtoull(rest + 1, NULL, 16);
		} else if (!strncmp(line, "VmFlags:", strlen("VmFlags:")) &&
			   /* A program's own MADV_SEQUENTIAL takes the place of the tag. */
			   (strstr(line, " rr") || strstr(line, " sr"))) {
			lose((struct range){ tagged_end, mapping.start });
			tagged_end = mapping.end;
		}
	}
	error = ferror(file) ? EIO : 0;
	if (!error)
		lose((struct range){ tagged_end, last });
	free(line);
	fclose(file);
	return error;
}

static bool is_resident(struct range pages)
{
	unsigned char resident[RESIDENCE_PAGES];

	for (uintptr_t at = pages.start; at < pages.end; at += RESIDENCE_PAGES * page_size()) {
		size_t count = MIN((pages.end - at) / page_size(), RESIDENCE_PAGES);

		if (mincore(u64_to_ptr(at), count * page_size(), resident))
			return false;
		while (count)
			if (!(resident[--count] & 1))
				return false;
	}
	return true;
}

static long page_faults(void)
{
	struct rusage usage = { 0 };

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}

static uint64_t thread_cpu_ns(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * NS_PER_SEC + used.tv_nsec;
}

/* Looks for losses, if there is reason to. */
static void refresh(struct range pages, bool rationed)
{
	long faults = page_faults();
	uint64_t now, used;
	int error;

	if (faults == state.faults && is_resident(pages))
		return;
	now = monotonic_ns();
	if (rationed && !ration_allows(&state.scans, scan_terms, now)) {
		if (first_time(&state.noted_sampling))
			check_report(
				REPORT_NOTE, NULL,
				"page faults come too fast to read smaps after each: in regions that cannot be watched, --check now looks at a sample of requests, and may miss a stale one");
		return;
	}
	used = thread_cpu_ns();
	error = scan();
	ration_charge(&state.scans, scan_terms, now, thread_cpu_ns() - used);
	if (!error)
		state.faults = faults;
	else if (first_time(&state.noted_failure))
		check_report(REPORT_NOTE, NULL,
			     "--check cannot tell if keys are stale: /proc/self/smaps: %s",
			     strerror(error));
}

/* Whole mappings, since one that is split cannot be grown by mremap(). */
static bool tag_mappings(struct maps *maps, struct range pages)
{
	struct mapping mapping = { .range.end = pages.start };

	while (mapping.range.end < pages.end) {
		struct range *range = &mapping.range;

		if (maps_find(maps, range->end, &mapping) || !map_budget_take(&state.budget))
			return false;
		/* The new tag would hide that an old one is gone: likely, if they overlap. */
		if (intervals_overlapping(&state.tags, *range, NULL))
			refresh(pages, !intervals_overlapping(&state.tags, pages, NULL));
		/* If another thread has just made a hole, the rest is tagged all the same. */
		if (madvise(u64_to_ptr(range->start), range->end - range->start, MADV_RANDOM) &&
		    errno != ENOMEM)
			return false;
	}
	return true;
}

bool tag_add(struct tag *tag, struct range pages)
{
	struct maps maps;
	bool tagged;

	if (maps_open(&maps))
		return false;
	tagged = tag_mappings(&maps, pages);
	maps_close(&maps);
	if (tagged) {
		*tag = (struct tag){ .pages.range = pages };
		intervals_insert(&state.tags, &tag->pages);
	}
	return tagged;
}

void tag_remove(struct tag *tag)
{
	intervals_remove(&state.tags, &tag->pages);
	free(tag->lost);
}

bool tag_is_lost(const struct tag *tag, struct range pages)
{
	size_t first = page_index(tag, pages.start);

	refresh(pages, true);
	return tag->lost && memchr(tag->lost + first, true, page_index(tag, pages.end) - first);
}
