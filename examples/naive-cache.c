// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The stale-registration fault, and its cure: read into a buffer, free it, get the same address
 * from malloc again, and read into that.
 *
 *   naive-cache [--device NAME] [--strided] [--regcache]
 *
 * Exit status: 0 if the data arrived, 1 if a read failed, 2 if the program could not run, and 3 if
 * a read reported success and the data did not arrive.
 */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uhca/memwatch.h>

#include "loopback.h"

#define SIZE 0xf0bea9
#define STRIDE 0x40000
#define BLOCK 1000
#define MAX_ROUNDS 8
#define PATTERN 0xee

enum {
	ARRIVED,
	READ_FAILED,
	CANNOT_RUN,
	LOST_SILENTLY
};

static struct loopback loop;
static struct ibv_mr *source;
static struct ibv_mr *naive_cache[MAX_ROUNDS];
static struct uhca_regcache *regcache;

/* The bug: the same address need not mean the same pages. */
static struct ibv_mr *naive_lookup(void *buffer)
{
	struct ibv_mr **entry = naive_cache;

	while (*entry && (*entry)->addr != buffer)
		entry++;
	if (!*entry)
		*entry = ibv_reg_mr(loop.pd, buffer, SIZE, IBV_ACCESS_LOCAL_WRITE);
	if (!*entry)
		err(CANNOT_RUN, "ibv_reg_mr");
	return *entry;
}

static int read_blocks(char *buffer, struct ibv_mr *mr, size_t block, size_t stride)
{
	for (size_t offset = 0; offset + block <= SIZE; offset += stride) {
		const char *from = (char *)source->addr + offset;
		const char *failure =
			loopback_read(&loop, buffer + offset, mr->lkey, from, source->rkey, block);

		if (failure) {
			printf("the read failed: %s\n", failure);
			return READ_FAILED;
		}
		if (memcmp(buffer + offset, from, block) != 0) {
			printf("the read succeeded, but the data did not arrive\n");
			return LOST_SILENTLY;
		}
	}
	printf("the data arrived\n");
	return ARRIVED;
}

static int fetch(char *buffer, bool strided)
{
	size_t block = strided ? BLOCK : SIZE, stride = strided ? STRIDE : SIZE;
	const struct uhca_region *region;
	int result;

	if (!regcache)
		return read_blocks(buffer, naive_lookup(buffer), block, stride);

	/* The cure. */
	errno = uhca_regcache_get(regcache, buffer, SIZE, &region);
	if (errno)
		err(CANNOT_RUN, "uhca_regcache_get");
	result = read_blocks(buffer, region->mr, block, stride);
	uhca_regcache_put(regcache, region);
	return result;
}

static char *allocate(void)
{
	char *buffer = malloc(SIZE);

	if (!buffer)
		err(CANNOT_RUN, "malloc");
	return buffer;
}

/* Goes on until malloc repeats an address, which is usually in the second round. */
static int run(bool strided)
{
	uintptr_t previous = 0;

	for (int round = 1; round <= MAX_ROUNDS; round++) {
		char *buffer = allocate();
		bool repeated = (uintptr_t)buffer == previous;
		int result;

		previous = (uintptr_t)buffer;
		memset(buffer, PATTERN, SIZE);
		printf("round %d, buffer %p: ", round, (void *)buffer);
		result = fetch(buffer, strided);
		fflush(stdout);
		free(buffer);
		if (result != ARRIVED || repeated)
			return result;
	}
	warnx("this malloc does not repeat addresses");
	return CANNOT_RUN;
}

static void set_up(const char *device, bool use_regcache)
{
	char *data;

	/* Keep glibc's first threshold, above which free() returns the pages to the kernel. */
	mallopt(M_MMAP_THRESHOLD, 128 * 1024);
	loopback_open(&loop, device);
	data = allocate();
	for (size_t i = 0; i < SIZE; i++)
		data[i] = (char)(i % 199 + 1);
	source = ibv_reg_mr(loop.pd, data, SIZE, IBV_ACCESS_REMOTE_READ);
	if (!source)
		err(CANNOT_RUN, "ibv_reg_mr");
	if (use_regcache) {
		struct uhca_regcache_attr attr = { .pd = loop.pd,
						   .access = IBV_ACCESS_LOCAL_WRITE };

		errno = uhca_regcache_create(&attr, &regcache);
		if (errno)
			err(CANNOT_RUN, "uhca_regcache_create");
	}
}

static void tear_down(void)
{
	void *data = source->addr;

	uhca_regcache_destroy(regcache);
	for (int i = 0; i < MAX_ROUNDS && naive_cache[i]; i++)
		ibv_dereg_mr(naive_cache[i]);
	ibv_dereg_mr(source);
	free(data);
	loopback_close(&loop);
}

int main(int argc, char **argv)
{
	int strided = false, use_regcache = false, option, result;
	const struct option options[] = { { "device", required_argument, NULL, 'd' },
					  { "strided", no_argument, &strided, true },
					  { "regcache", no_argument, &use_regcache, true },
					  { 0 } };
	const char *device = NULL;

	while ((option = getopt_long(argc, argv, "d:", options, NULL)) != -1 && option != '?')
		if (option == 'd')
			device = optarg;
	if (option == '?' || optind < argc)
		errx(CANNOT_RUN, "usage: naive-cache [--device NAME] [--strided] [--regcache]");

	set_up(device, use_regcache);
	result = run(strided);
	tear_down();
	return result;
}
