// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Watches, one thread at a time. */
#include <dirent.h>
#include <fcntl.h>
#include <seccomp.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "memwatch/maps.h"
#include "tests/memwatch/replace.h"

#define assert_state(watched, state) assert_int_equal(uhca_memwatch_query(watched), state)
#define assert_unchanged(watched) assert_state(watched, UHCA_WATCH_UNCHANGED)

static int try_watch(struct uhca_memwatch *set, const void *address, size_t length)
{
	struct uhca_watch *added;

	return uhca_memwatch_add(set, address, length, 0, NULL, &added);
}

static bool has_news(void)
{
	return readable(uhca_memwatch_fd(watches()));
}

static void check_every_replacement(void)
{
	for (int i = 0; i < REPLACEMENTS; i++) {
		uint8_t *pages = map(MIB);
		struct uhca_watch *watched = watch(pages, MIB, 0);

		fill(pages, MIB, 1);
		assert_unchanged(watched);
		assert_false(has_news());
		replacements[i].replace(pages, MIB);
		assert_state(watched, replacements[i].state);
		assert_true(has_news());
		assert_ptr_equal(uhca_memwatch_next(watches()), watched);
		assert_ptr_equal(uhca_memwatch_context(watched), pages);
		assert_null(uhca_memwatch_next(watches()));
		assert_false(has_news());
	}
}

TEST(every_replacement_is_reported_with_its_cause)
{
	check_every_replacement();
}

TEST(kernels_that_list_mappings_only_as_text_work_too, plain)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	assert_ok(seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOTTY), SCMP_SYS(ioctl), 1,
				   SCMP_A1(SCMP_CMP_MASKED_EQ, 0xffff, 'f' << 8 | 17)));
	skip_unless(!seccomp_load(filter), "seccomp filters are not available");
	seccomp_release(filter);
	check_every_replacement();
	assert_int_equal(try_watch(watches(), attach_segment(NULL, PAGE, 0), 1), EMEDIUMTYPE);
}

TEST(descriptor_wakes_without_a_query)
{
	uint8_t *pages = map(PAGE);
	struct uhca_watch *watched = watch(pages, 1, 0);

	replacements[BY_MUNMAP].replace(pages, PAGE);
	wait_for(has_news());
	uhca_memwatch_remove(watched);
	assert_false(has_news());
	assert_null(uhca_memwatch_next(watches()));
}

TEST(trimming_the_heap_is_reported, plain)
{
	uint8_t *block;
	struct uhca_watch *watched;

	watches();
	block = heap_block();
	watched = watch(block, HEAP_BLOCK, 0);
	recycle_heap_block(block);
	assert_int_not_equal(uhca_memwatch_query(watched), UHCA_WATCH_UNCHANGED);
}

TEST(only_the_replaced_pages_count)
{
	for (int i = 0; i < REPLACEMENTS; i++) {
		uint8_t *pages = map(16 * PAGE);
		struct uhca_watch *all = watch(pages, 16 * PAGE, 0);
		struct uhca_watch *below = watch(pages, 8 * PAGE, 0);
		struct uhca_watch *edge = watch(pages + 8 * PAGE - 1, 2, 0);
		struct uhca_watch *above = watch(pages + 12 * PAGE, 4 * PAGE, 0);

		uhca_memwatch_remove(watch(pages, 16 * PAGE, 0));
		replacements[i].replace(pages + 8 * PAGE, 4 * PAGE);
		assert_ok(uhca_memwatch_query_range(all, pages, 8 * PAGE));
		assert_ok(uhca_memwatch_query_range(all, pages + 12 * PAGE, 1));
		assert_int_equal(uhca_memwatch_query_range(all, pages + 12 * PAGE - 1, 1),
				 replacements[i].state);
		assert_state(all, replacements[i].state);
		assert_state(edge, replacements[i].state);
		assert_unchanged(below);
		assert_unchanged(above);
	}
}

TEST(a_new_watch_does_not_revive_an_old_one)
{
	for (int i = 0; i < REPLACEMENTS; i++) {
		uint8_t *pages = map(4 * PAGE);
		struct uhca_watch *old = watch(pages, PAGE, 0);

		replacements[i].replace(pages, 4 * PAGE);
		map_at(pages, 4 * PAGE, MAP_FIXED);
		assert_unchanged(watch(pages + 3 * PAGE, PAGE, 0));
		assert_state(old, replacements[i].state);
	}
}

TEST(a_hole_that_raised_no_event_is_found)
{
	uint8_t *pages = map(3 * PAGE);
	struct uhca_watch *watched = watch(pages, 3 * PAGE, 0);

	assert_ok(shmdt(attach_segment(pages + PAGE, PAGE, SHM_REMAP)));
	assert_state(watched, UHCA_WATCH_DETACHED);
}

TEST(shmdt_is_found_even_when_another_segment_takes_its_place)
{
	uint8_t *pages = attach_segment(NULL, MIB, 0);
	struct uhca_watch *watched = watch(pages, MIB, UHCA_WATCH_ALLOW_FILES);

	assert_unchanged(watched);
	assert_ok(shmdt(pages));
	attach_segment(pages, MIB, 0);
	assert_state(watched, UHCA_WATCH_DETACHED);
}

TEST(calls_that_keep_the_pages_change_nothing)
{
	uint8_t *pages = map(32 * PAGE);
	struct uhca_watch *watched = watch(pages, 32 * PAGE, 0);
	int zero = open("/dev/zero", O_RDONLY | O_CLOEXEC);

	assert_int_equal(read(zero, pages, 32 * PAGE), 32 * PAGE);
	close(zero);
	for (int page = 1; page < 32; page += 4) {
		assert_ok(mprotect(pages + page * PAGE, PAGE, PROT_READ));
		assert_unchanged(watched);
		assert_ok(madvise(pages + (page + 2) * PAGE, PAGE, MADV_DONTFORK));
		assert_unchanged(watched);
	}
	assert_false(has_news());
}

TEST(mremap_grows_a_mapping_that_is_watched_in_part)
{
	uint8_t *pages =
		mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uhca_watch *watched = watch(pages + 8 * PAGE, PAGE, 0);
	uint8_t *grown;

	fill(pages, MIB, 3);
	grown = mremap(pages, MIB, 64 * MIB, MREMAP_MAYMOVE);
	assert_ptr_not_equal(grown, MAP_FAILED);
	assert_pattern(grown, MIB, 3);
	assert_state(watched, grown == pages ? UHCA_WATCH_UNCHANGED : UHCA_WATCH_MOVED);
	watched = watch(grown + 2 * MIB, PAGE, 0);
	assert_ptr_equal(mremap(grown, 64 * MIB, MIB, 0), grown);
	assert_state(watched, UHCA_WATCH_UNMAPPED);
}

TEST(mremap_that_leaves_the_mapping_behind_is_reported)
{
	uint8_t *pages = map(MIB);
	struct uhca_watch *watched = watch(pages, MIB, 0);

	assert_ptr_not_equal(
		mremap(pages, MIB, MIB, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, map(MIB)),
		MAP_FAILED);
	assert_state(watched, UHCA_WATCH_MOVED);
}

TEST(memory_that_can_be_punched_is_watched_only_on_request)
{
	int file = memfd_create("punchable", MFD_CLOEXEC);

	assert_ok(ftruncate(file, MIB));
	for (int type = MAP_SHARED; type <= MAP_PRIVATE; type++) {
		uint8_t *pages = mmap(NULL, MIB, PROT_READ | PROT_WRITE, type, file, 0);
		struct uhca_watch *watched;

		assert_int_equal(try_watch(watches(), pages, MIB), EMEDIUMTYPE);
		watched = watch(pages, MIB, UHCA_WATCH_ALLOW_FILES);
		assert_int_equal(try_watch(watches(), pages, MIB), EMEDIUMTYPE);
		assert_unchanged(watched);
		fill(pages, MIB, type);
		assert_unchanged(watched);
		assert_pattern(pages, MIB, type);
		assert_ok(munmap(pages, MIB));
		assert_state(watched, UHCA_WATCH_UNMAPPED);
	}
}

TEST(bad_ranges_are_refused)
{
	uint8_t *pages = map(3 * PAGE);
	struct uhca_watch *watched = watch(pages, PAGE, 0), *unset;

	assert_int_equal(uhca_memwatch_query_range(watched, pages, PAGE + 1), UHCA_WATCH_UNKNOWN);
	assert_int_equal(try_watch(watches(), pages, 0), EINVAL);
	assert_int_equal(try_watch(watches(), pages, SIZE_MAX), EINVAL);
	assert_int_equal(uhca_memwatch_add(watches(), pages, 1, 2, NULL, &unset), EINVAL);
	assert_int_equal(try_watch(watches(), NULL, 1), EFAULT);
	assert_ok(munmap(pages + PAGE, PAGE));
	assert_int_equal(try_watch(watches(), pages, 3 * PAGE), EFAULT);
	map_at(pages + PAGE, PAGE, MAP_FIXED_NOREPLACE);
}

TEST(a_range_that_another_library_holds_is_refused)
{
	uint8_t *pages = map(2 * PAGE);

	hold_with_another_userfaultfd(pages, PAGE);
	assert_int_equal(try_watch(watches(), pages, 2 * PAGE), EBUSY);
	assert_unchanged(watch(pages + PAGE, PAGE, 0));
}

TEST(denial_is_reported_for_each_range, plain)
{
	struct uhca_memwatch *set;

	deny_userfaultfd();
	assert_ok(uhca_memwatch_create(&set));
	assert_int_equal(try_watch(set, map(PAGE), 1), EPERM);
	assert_int_equal(try_watch(set, map(PAGE), 1), EPERM);
	uhca_memwatch_destroy(set);
}

static int entries_in(const char *path)
{
	DIR *directory = opendir(path);
	int count = 0;

	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

TEST(the_last_set_takes_everything_with_it, plain)
{
	int threads = entries_in("/proc/self/task"), files = entries_in("/proc/self/fd");
	uint8_t *pages = map(PAGE);
	struct uhca_memwatch *first, *second;

	needs_userfaultfd();
	for (int round = 0; round < 3; round++) {
		assert_ok(uhca_memwatch_create(&first));
		assert_ok(uhca_memwatch_create(&second));
		assert_ok(try_watch(first, pages, 1));
		assert_ok(try_watch(second, pages, 1));
		uhca_memwatch_destroy(first);
		replacements[BY_MADVISE].replace(pages, PAGE);
		assert_non_null(uhca_memwatch_next(second));
		uhca_memwatch_destroy(second);
	}
	wait_for(entries_in("/proc/self/task") == threads);
	assert_int_equal(entries_in("/proc/self/fd"), files);
	hold_with_another_userfaultfd(pages, PAGE);
}

TEST(a_child_trusts_no_watch_of_its_parent_and_can_make_its_own, plain)
{
	uint8_t *pages = map(PAGE);
	struct uhca_watch *watched = watch(pages, PAGE, 0);

	for (int with_handlers = 0; with_handlers < 2; with_handlers++) {
		pid_t child = with_handlers ? fork() : _Fork();
		struct uhca_memwatch *own;
		int status;

		if (!child) {
			assert_state(watched, UHCA_WATCH_FORKED);
			assert_ok(uhca_memwatch_create(&own));
			assert_state(watched, UHCA_WATCH_FORKED);
			assert_int_equal(try_watch(watches(), pages, 1), ECHILD);
			uhca_memwatch_destroy(watches());
			assert_ok(try_watch(own, pages, 1));
			replacements[BY_MUNMAP].replace(pages, PAGE);
			_exit(!uhca_memwatch_next(own));
		}
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_ok(status);
		assert_unchanged(watched);
	}
}

TEST(a_hundred_thousand_watches_split_no_mapping)
{
	size_t count = scaled(100000);
	uint8_t *pages = map(2 * count * PAGE);
	long headroom = maps_headroom();
	size_t reported = 0;

	for (size_t i = 0; i < count; i++)
		watch(pages + 2 * i * PAGE, PAGE, 0);
	assert_true(maps_headroom() > headroom - 100);
	replacements[BY_MADVISE].replace(pages, count * PAGE);
	while (uhca_memwatch_next(watches()))
		reported++;
	assert_int_equal(reported, count / 2);
}

TEST(watching_stops_before_mmap_would_fail, plain)
{
	long headroom = maps_headroom();
	int error = 0;

	skip_unless(headroom < 40000, "vm.max_map_count is too high to reach quickly");
	for (long i = 0; i < 2 * headroom && !error; i++) {
		uint8_t *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

		assert_ptr_not_equal(page, MAP_FAILED);
		error = try_watch(watches(), page, PAGE);
	}
	assert_true(!error || error == ENOSPC);
	assert_true(maps_headroom() > -2048);
}
