// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "memwatch/maps.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

/* PROCMAP_QUERY of Linux 6.11, which older headers lack. Older kernels only have the text. */
struct map_query {
	uint64_t size, query_flags, query_address;
	uint64_t start, end, flags, page_size, offset, inode;
	uint32_t dev_major, dev_minor, name_size, build_id_size;
	uint64_t name, build_id;
};

#define MAP_QUERY _IOWR('f', 17, struct map_query)
#define MAP_QUERY_SHARED 0x08
#define MAP_QUERY_COVERING_OR_NEXT 0x10

#define DEFAULT_MAX_MAP_COUNT 65530
/* A budget counts the mappings at most once in this many takes. */
#define CENSUS_INTERVAL 1024

static bool is_anonymous(bool shared, uint64_t inode, const char *name)
{
	/* MAP_HUGETLB memory has a file, but no way to reach it. */
	static const char huge[] = "/anon_hugepage (deleted)";

	return !shared && (!inode || !strncmp(name, huge, strlen(huge)));
}

int maps_open(struct maps *maps)
{
	/* Not /proc/self, which is empty once the main thread has left. */
	*maps = (struct maps){ .file = fopen("/proc/thread-self/maps", "re") };
	return maps->file ? 0 : errno;
}

void maps_close(struct maps *maps)
{
	free(maps->line);
	fclose(maps->file);
}

static char *skip_fields(char *text, int count)
{
	while (count--) {
		text += strcspn(text, " ");
		text += strspn(text, " ");
	}
	return text;
}

/* A line is: start-end permissions offset device inode name */
static int find_in_text(struct maps *maps, uintptr_t address, struct mapping *mapping)
{
	while (getline(&maps->line, &maps->line_size, maps->file) > 0) {
		char *rest;

		mapping->range.start = strtoull(maps->line, &rest, 16);
		mapping->range.end = strtoull(rest + 1, NULL, 16);
		if (mapping->range.end <= address)
			continue;
		mapping->shared = skip_fields(maps->line, 1)[3] == 's';
		rest = skip_fields(maps->line, 4);
		mapping->anonymous = is_anonymous(mapping->shared, strtoull(rest, NULL, 10),
						  skip_fields(rest, 1));
		return 0;
	}
	return feof(maps->file) ? ENOENT : EIO;
}

int maps_find(struct maps *maps, uintptr_t address, struct mapping *mapping)
{
	char name[PATH_MAX] = "";
	struct map_query query = { .size = sizeof(query),
				   .query_flags = MAP_QUERY_COVERING_OR_NEXT,
				   .query_address = address,
				   .name = (uintptr_t)name,
				   .name_size = sizeof(name) };

	if (ioctl(fileno(maps->file), MAP_QUERY, &query))
		return errno == ENOENT ? ENOENT : find_in_text(maps, address, mapping);
	mapping->range = (struct range){ query.start, query.end };
	mapping->shared = query.flags & MAP_QUERY_SHARED;
	mapping->anonymous = is_anonymous(mapping->shared, query.inode, name);
	return 0;
}

static long max_map_count(void)
{
	FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
	long count = DEFAULT_MAX_MAP_COUNT;
	char text[32];

	if (!file)
		return count;
	if (fgets(text, sizeof(text), file))
		count = strtol(text, NULL, 10);
	fclose(file);
	return count;
}

long maps_headroom(void)
{
	long headroom = max_map_count() / 2;
	struct maps maps;

	if (maps_open(&maps))
		return 0;
	while (getline(&maps.line, &maps.line_size, maps.file) > 0)
		headroom--;
	maps_close(&maps);
	return headroom;
}

bool map_budget_take(struct map_budget *budget)
{
	if (++budget->taken >= MAX(budget->next_census, CENSUS_INTERVAL)) {
		long headroom = maps_headroom();

		budget->spent = headroom <= 0;
		budget->next_census = budget->taken + MAX(headroom, CENSUS_INTERVAL);
	}
	return !budget->spent;
}
