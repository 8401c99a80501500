// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Watches under threads that map and unmap. */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "tests/memwatch/replace.h"

#define THREADS 4

static void run_threads(void *(*body)(void *), int count)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < count; i++)
		assert_ok(pthread_create(&threads[i], NULL, body, NULL));
	for (int i = 0; i < count; i++)
		assert_ok(pthread_join(threads[i], NULL));
}

static struct uhca_watch *_Atomic last_owners_watch;

/* The kernel is the only lock: the address is won while the last owner may still be in munmap. */
static void *contend(void *unused)
{
	for (unsigned int round = 0; round < scaled(2000); round++) {
		struct uhca_watch *previous, *own;

		wait_for(win_contested_page());
		previous = atomic_exchange(&last_owners_watch, NULL);
		if (previous && round % 2)
			assert_int_equal(uhca_memwatch_query(previous), UHCA_WATCH_UNMAPPED);
		own = watch(CONTESTED_PAGE, PAGE, 0);
		if (previous)
			assert_int_equal(uhca_memwatch_query(previous), UHCA_WATCH_UNMAPPED);
		uhca_memwatch_remove(previous);
		fill(CONTESTED_PAGE, PAGE, round);
		/* Nor is the last owner's event taken for ours. */
		assert_int_equal(uhca_memwatch_query(own), UHCA_WATCH_UNCHANGED);
		atomic_store(&last_owners_watch, own);
		assert_ok(munmap(CONTESTED_PAGE, PAGE));
	}
	return NULL;
}

TEST(threads_map_use_and_unmap_one_address, plain)
{
	watches();
	run_threads(contend, THREADS);
}

static void *discard_and_ask(void *unused)
{
	uint8_t *page =
		mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (unsigned int round = 0; round < scaled(2000); round++) {
		struct uhca_watch *watched = watch(page, PAGE, 0);

		assert_int_equal(uhca_memwatch_query(watched), UHCA_WATCH_UNCHANGED);
		replacements[BY_MADVISE].replace(page, PAGE);
		assert_int_equal(uhca_memwatch_query(watched), UHCA_WATCH_DISCARDED);
		uhca_memwatch_remove(watched);
	}
	return NULL;
}

TEST(a_change_shows_as_soon_as_its_call_returns)
{
	watches();
	run_threads(discard_and_ask, THREADS);
}

static pthread_mutex_t users_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint notified;

/* Each block carries a second one, which whoever consumes its notification frees. */
static void *free_under_a_lock(void *unused)
{
	for (unsigned int round = 0; round < scaled(500); round++) {
		void *block = malloc(MIB), *second = malloc(MIB);
		struct uhca_watch *watched;

		assert_ok(uhca_memwatch_add(watches(), second, MIB, 0, NULL, &watched));
		assert_ok(uhca_memwatch_add(watches(), block, MIB, 0, second, &watched));
		pthread_mutex_lock(&users_lock);
		free(block);
		while ((watched = uhca_memwatch_next(watches()))) {
			free(uhca_memwatch_context(watched));
			uhca_memwatch_remove(watched);
			notified++;
		}
		pthread_mutex_unlock(&users_lock);
	}
	return NULL;
}

TEST(freeing_under_a_lock_and_from_the_consumer_does_not_hang, plain)
{
	mallopt(M_MMAP_THRESHOLD, 128 * KIB);
	watches();
	run_threads(free_under_a_lock, 2);
	assert_int_equal(notified, 2 * 2 * scaled(500));
}

static atomic_bool stop;

/* Trimming unmaps under the arena's lock, which fork() takes too. */
static void *trim_watched_blocks(void *unused)
{
	while (!stop) {
		void *block = malloc(HEAP_BLOCK);
		struct uhca_watch *watched = watch(block, HEAP_BLOCK, 0);

		free(block);
		malloc_trim(0);
		uhca_memwatch_remove(watched);
	}
	return NULL;
}

TEST(forking_beside_a_thread_that_trims_does_not_hang, plain)
{
	pthread_t thread;

	mallopt(M_MMAP_THRESHOLD, 4 * HEAP_BLOCK);
	watches();
	assert_ok(pthread_create(&thread, NULL, trim_watched_blocks, NULL));
	for (int round = 0; round < 100; round++) {
		struct uhca_memwatch *own;
		struct uhca_watch *watched;
		pid_t child = fork();
		int status;

		if (!child)
			_exit(uhca_memwatch_create(&own) ||
			      uhca_memwatch_add(own, &status, 1, 0, NULL, &watched));
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_ok(status);
	}
	stop = true;
	assert_ok(pthread_join(thread, NULL));
}
