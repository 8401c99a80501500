// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A hit in the registration cache against registering, on the first device. In ns, for 1 MiB. */
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <uhca/memwatch.h>
#include <unistd.h>

#include "bench/timing.h"

#define SIZE (1 << 20)
#define CROWD 100000
#define MEASURE_MS 1000

static struct ibv_pd *pd;
static struct uhca_regcache *cache;
static void *buffer;

static void register_once(void)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, SIZE, IBV_ACCESS_LOCAL_WRITE);

	require(mr && !ibv_dereg_mr(mr));
}

static void get_and_put(void *address, size_t length)
{
	const struct uhca_region *region;

	require(!uhca_regcache_get(cache, address, length, &region) && !region->watch_error);
	uhca_regcache_put(cache, region);
}

static void hit_once(void)
{
	get_and_put(buffer, SIZE);
}

static double measure_register(void)
{
	return median_ns(register_once, 10, MEASURE_MS);
}

static double measure_hit(void)
{
	return median_ns(hit_once, 100, MEASURE_MS);
}

static double measure_crowded_hit(void)
{
	/* A byte each, so that a device that pins pages has few to pin. */
	char *bytes = map_memory(CROWD, MAP_PRIVATE);

	for (size_t i = 0; i < CROWD; i++)
		get_and_put(bytes + i, 1);
	return measure_hit();
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { { "register", measure_register },
					     { "hit", measure_hit },
					     { "crowded-hit", measure_crowded_hit } };
	struct uhca_regcache_attr attr = { .access = IBV_ACCESS_LOCAL_WRITE,
					   .max_regions = CROWD + 1 };
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;

	require(argc == 2 && devices && devices[0]);
	context = ibv_open_device(devices[0]);
	require(context);
	pd = ibv_alloc_pd(context);
	attr.pd = pd;
	require(!uhca_regcache_create(&attr, &cache));
	buffer = map_memory(SIZE, MAP_PRIVATE);
	return run_mode(modes, ARRAY_SIZE(modes), argv[1]);
}
