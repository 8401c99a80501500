// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tests/trust/footprint.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>

#include "tests/lib/test.h"

size_t open_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	size_t count = 0;

	assert_non_null(directory);
	for (const struct dirent *entry; (entry = readdir(directory));)
		count += entry->d_name[0] != '.';
	closedir(directory);
	return count - 1;
}

/* Counts the lines that have `text`, and reads the number after the first. */
static size_t search(const char *path, const char *text, size_t *number)
{
	FILE *file = fopen(path, "re");
	size_t count = 0;
	char line[1024];

	require(file, "%s: %s", path, strerror(errno));
	while (fgets(line, sizeof(line), file)) {
		const char *found = strstr(line, text);

		if (found && !count++)
			*number = strtoul(found + strlen(text), NULL, 10);
	}
	fclose(file);
	return count;
}

size_t lines_with(const char *path, const char *text)
{
	return search(path, text, &(size_t){ 0 });
}

static size_t resident(const char *field)
{
	size_t kib = 0;

	assert_true(search("/proc/self/smaps_rollup", field, &kib));
	return kib * KIB;
}

size_t proportional_resident(void)
{
	return resident("Pss:");
}

struct footprint footprint(void)
{
	struct mallinfo2 heap;

	settle();
	malloc_trim(0);
	heap = mallinfo2();
	return (struct footprint){ open_descriptors(), lines_with("/proc/self/maps", "\n"),
				   heap.uordblks + heap.hblkhd, resident("Anonymous: ") };
}

void assert_no_growth(struct footprint before)
{
	struct footprint now;

	/* The device closes its end of a channel or link when it sees the other end closed. */
	wait_for(open_descriptors() <= before.descriptors);
	now = footprint();
	print_message(
		"descriptors %zu -> %zu, mappings %zu -> %zu, heap %zu -> %zu KiB, anonymous %zu -> %zu KiB\n",
		before.descriptors, now.descriptors, before.mappings, now.mappings,
		before.heap / KIB, now.heap / KIB, before.anonymous / KIB, now.anonymous / KIB);
	assert_in_range(now.mappings, 0, before.mappings + 8);
	assert_in_range(now.heap, 0, before.heap + 128 * KIB);
	assert_in_range(now.anonymous, 0, before.anonymous + MIB);
}
