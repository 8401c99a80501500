// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The registration cache. On a device that pins pages, the data proves that no region is stale. */
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "tests/memwatch/replace.h"

#define THREADS 4
#define assert_count(counter, expected) \
	assert_int_equal(uhca_regcache_count(cache, UHCA_REGCACHE_##counter), expected)

static struct uhca_regcache *cache;

static void make_cache(size_t max_regions, size_t max_bytes)
{
	struct uhca_regcache_attr attr = { domain(), ACCESS_ALL, max_regions, max_bytes };

	assert_ok(uhca_regcache_create(&attr, &cache));
}

static const struct uhca_region *get(void *address, size_t length)
{
	const struct uhca_region *region;

	assert_ok(uhca_regcache_get(cache, address, length, &region));
	assert_true(region->mr->addr <= address &&
		    (char *)region->mr->addr + region->mr->length >= (char *)address + length);
	return region;
}

static void touch(void *address, size_t length)
{
	uhca_regcache_put(cache, get(address, length));
}

/* Returns why the range cannot be watched, or 0. */
static int read_into(struct endpoint *ep, struct endpoint *from, void *buffer, uint32_t length,
		     uint64_t seed)
{
	const struct uhca_region *region = get(buffer, length);
	int watch_error = region->watch_error;

	fill(from->buffer, length, seed);
	perform(ep, READ, .local = buffer, .lkey = region->mr->lkey, .length = length);
	assert_pattern(buffer, length, seed);
	uhca_regcache_put(cache, region);
	return watch_error;
}

TEST(a_range_within_a_cached_region_is_a_hit)
{
	uint8_t *pages = map(MIB);

	needs_userfaultfd();
	make_cache(0, 0);
	touch(pages + 100, 64 * KIB);
	touch(pages + 100, 64 * KIB);
	touch(pages + 200, 1);
	assert_count(HITS, 2);
	touch(pages + 99, 2);
	touch(pages + 100, 64 * KIB + 1);
	assert_count(MISSES, 3);
	assert_count(BYTES, 128 * KIB + 3);
	assert_ok(uhca_regcache_destroy(cache));
}

TEST(every_round_at_one_address_gets_current_data)
{
	needs_userfaultfd();
	PAIR(a, b);
	uint8_t *page = map(3 * PAGE) + PAGE;

	make_cache(0, 0);
	for (int round = 0; round < 100; round++) {
		assert_ok(read_into(a, b, page, 4096, round));
		assert_ok(read_into(a, b, page, 4096, round + 100));
		replacements[round % REPLACEMENTS].replace(page, PAGE);
		if (round % REPLACEMENTS == BY_SHM_REMAP) {
			assert_int_equal(read_into(a, b, page, 4096, round + 200), EMEDIUMTYPE);
			map_at(page, PAGE, MAP_FIXED);
		}
	}
	assert_count(HITS, 100);
	assert_count(STALE, 100);
	assert_count(REGIONS, 0);
	assert_ok(uhca_regcache_destroy(cache));
}

TEST(a_region_that_spans_mappings_goes_stale_with_either)
{
	needs_userfaultfd();
	make_cache(0, 0);
	for (int i = 0; i < REPLACEMENTS; i++) {
		uint8_t *pages = map(4 * PAGE);

		assert_ok(madvise(pages, 2 * PAGE, MADV_DONTDUMP));
		for (int j = 0; j < 3; j++)
			touch(pages, 4 * PAGE);
		replacements[i].replace(pages + 3 * PAGE, PAGE);
		touch(pages, 4 * PAGE);
		assert_count(HITS, 2 * (i + 1));
	}
	assert_ok(uhca_regcache_destroy(cache));
}

TEST(the_least_recently_used_region_goes_first)
{
	uint8_t *pages = map(4 * PAGE);

	needs_userfaultfd();
	for (int by_bytes = 0; by_bytes < 2; by_bytes++) {
		make_cache(by_bytes ? 0 : 3, by_bytes ? 3 * PAGE : 0);
		for (const char *page = "01203023"; *page; page++)
			touch(pages + (*page - '0') * PAGE, PAGE);
		assert_count(HITS, 4);
		assert_count(EVICTED, 1);
		touch(pages + PAGE, PAGE);
		assert_count(HITS, 4);
		assert_count(REGIONS, 3);
		assert_ok(uhca_regcache_destroy(cache));
	}
}

TEST(a_region_in_use_outlives_eviction_flush_and_destroy)
{
	needs_userfaultfd();
	PAIR(a, b);
	const struct uhca_region *held;

	make_cache(1, 0);
	held = get(a->buffer, LENGTH);
	touch(map(PAGE), 1);
	assert_count(REGIONS, 1);
	assert_count(EVICTED, 0);
	assert_int_equal(uhca_regcache_destroy(cache), EBUSY);
	assert_count(REGIONS, 1);
	uhca_regcache_flush(cache);
	assert_count(REGIONS, 0);
	perform(a, WRITE, .lkey = held->mr->lkey);
	uhca_regcache_put(cache, held);
	assert_ok(uhca_regcache_destroy(cache));
}

TEST(a_refused_get_leaves_nothing_behind)
{
	struct uhca_regcache_attr attr = { .access = IBV_ACCESS_REMOTE_WRITE };
	const struct uhca_region *region;

	assert_int_equal(uhca_regcache_create(&attr, &cache), EINVAL);
	attr.pd = domain();
	assert_ok(uhca_regcache_create(&attr, &cache));
	assert_int_equal(uhca_regcache_get(cache, map(PAGE), 0, &region), EINVAL);
	assert_int_equal(uhca_regcache_get(cache, map(PAGE), SIZE_MAX, &region), EINVAL);
	/* Remote write without local write. */
	assert_int_equal(uhca_regcache_get(cache, map(PAGE), 1, &region), EINVAL);
	assert_count(REGIONS, 0);
	assert_ok(uhca_regcache_destroy(cache));
}

static void check_unwatched_memory_is_registered_afresh(int reason)
{
	static uint8_t data[64 * KIB] = { 1 };
	int file = memfd_create("buffer", MFD_CLOEXEC);

	assert_ok(ftruncate(file, MIB));
	PAIR(a, b);
	void *buffers[] = { data, mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0),
			    attach_segment(NULL, MIB, 0) };

	make_cache(0, 0);
	for (size_t i = 0; i < 2 * ARRAY_SIZE(buffers); i++) {
		assert_int_equal(read_into(a, b, buffers[i / 2], 4096, i), reason);
		assert_ok(ftruncate(file, 0));
		assert_ok(ftruncate(file, MIB));
	}
	assert_count(UNWATCHED, 6);
	assert_count(REGIONS, 0);
	assert_ok(uhca_regcache_destroy(cache));
}

TEST(files_and_shared_memory_are_registered_but_not_cached)
{
	needs_userfaultfd();
	check_unwatched_memory_is_registered_afresh(EMEDIUMTYPE);
}

TEST(nothing_is_cached_when_userfaultfd_is_denied, plain)
{
	deny_userfaultfd();
	check_unwatched_memory_is_registered_afresh(EPERM);
}

static unsigned int rounds;

static void *contend(void *argument)
{
	struct endpoint **ep = argument;

	for (unsigned int round = 0; round < rounds; round++) {
		wait_for(win_contested_page());
		assert_ok(read_into(ep[0], ep[1], CONTESTED_PAGE, 4096, round));
		assert_ok(read_into(ep[0], ep[1], CONTESTED_PAGE, 4096, ~round));
		assert_ok(munmap(CONTESTED_PAGE, PAGE));
	}
	return NULL;
}

TEST(threads_that_share_one_address_never_share_a_region, plain)
{
	struct endpoint *ep[THREADS][2];
	pthread_t threads[THREADS];

	needs_userfaultfd();
	rounds = on_uhca0() ? 500 : 25;
	make_cache(0, 0);
	for (int i = 0; i < THREADS; i++) {
		PAIR(a, b);

		ep[i][0] = a;
		ep[i][1] = b;
	}
	for (int i = 0; i < THREADS; i++)
		assert_ok(pthread_create(&threads[i], NULL, contend, ep[i]));
	for (int i = 0; i < THREADS; i++)
		assert_ok(pthread_join(threads[i], NULL));
	assert_count(MISSES, THREADS * rounds);
	assert_count(HITS, THREADS * rounds);
	assert_ok(uhca_regcache_destroy(cache));
}

static void *churn(void *pages)
{
	uint64_t seed = (uintptr_t)gettid();

	for (unsigned int round = 0; round < scaled(10000); round++) {
		touch((uint8_t *)pages + random_below(&seed, 16) * PAGE, PAGE);
		if (round % 100 == 99)
			uhca_regcache_flush(cache);
	}
	return NULL;
}

TEST(threads_get_put_and_flush_at_once)
{
	uint8_t *pages = map(16 * PAGE);
	pthread_t threads[THREADS];

	make_cache(8, 0);
	for (int i = 0; i < THREADS; i++)
		assert_ok(pthread_create(&threads[i], NULL, churn, pages));
	for (int i = 0; i < THREADS; i++)
		assert_ok(pthread_join(threads[i], NULL));
	assert_count(MISSES,
		     THREADS * scaled(10000) - uhca_regcache_count(cache, UHCA_REGCACHE_HITS));
	assert_in_range(uhca_regcache_count(cache, UHCA_REGCACHE_REGIONS), 0, 8);
	assert_ok(uhca_regcache_destroy(cache));
}

/* Steps the peer's main thread until it raises SIGUSR1, and returns how many calls it made. */
static unsigned int count_system_calls(struct peer *peer)
{
	unsigned int stops = 0;
	int status;

	skip_unless(!ptrace(PTRACE_SEIZE, peer->pid, NULL, NULL), "ptrace is not allowed");
	peer_sync(peer);
	assert_int_equal(waitpid(peer->pid, &status, 0), peer->pid);
	do {
		assert_ok(ptrace(PTRACE_SYSCALL, peer->pid, NULL, NULL));
		assert_int_equal(waitpid(peer->pid, &status, 0), peer->pid);
		stops++;
	} while (WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP);
	assert_ok(ptrace(PTRACE_DETACH, peer->pid, NULL, NULL));
	return stops / 2;
}

TEST(a_hit_among_a_hundred_thousand_regions_is_one_system_call, plain)
{
	const size_t regions = 100000, hits = 1000;
	struct peer *peer;
	uint8_t *pages;

	needs_userfaultfd();
	needs_uhca0("registers this many regions quickly");
	peer = peer_fork();
	if (!peer->in_child) {
		/* raise() makes a few of its own. */
		assert_in_range(count_system_calls(peer), hits, hits + 8);
		return;
	}
	pages = map(regions * PAGE);
	make_cache(regions, 0);
	for (size_t i = 0; i < regions; i++)
		touch(pages + i * PAGE, PAGE);
	peer_sync(peer);
	raise(SIGUSR1);
	for (size_t i = 0; i < hits; i++)
		touch(pages + i * (regions / hits) * PAGE, PAGE);
	raise(SIGUSR1);
	assert_count(HITS, hits);
	assert_count(REGIONS, regions);
	assert_ok(uhca_regcache_destroy(cache));
}
