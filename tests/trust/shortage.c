// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tests/trust/shortage.h"

#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "tests/lib/test.h"

#define EXPORTED __attribute__((visibility("default")))
#define DESCRIPTOR_LIMIT 128

static atomic_bool rationed;
static atomic_int ration;
static atomic_long live;

static int hoard[DESCRIPTOR_LIMIT], hoarded;

void *__libc_memalign(size_t alignment, size_t size);
void *__libc_realloc(void *old, size_t size);
void __libc_free(void *block);

static bool is_refused(void)
{
	if (!rationed || ration-- > 0)
		return false;
	errno = ENOMEM;
	return true;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
	void *block = is_refused() ? NULL : __libc_memalign(alignment, size);

	live += !!block;
	return block;
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
	*block = aligned_alloc(alignment, size);
	return *block ? 0 : ENOMEM;
}

EXPORTED void *malloc(size_t size)
{
	return aligned_alloc(_Alignof(max_align_t), size);
}

EXPORTED void *calloc(size_t count, size_t size)
{
	void *block = malloc(count * size);

	return block ? memset(block, 0, count * size) : NULL;
}

EXPORTED void *realloc(void *old, size_t size)
{
	if (!old)
		return malloc(size);
	return is_refused() ? NULL : __libc_realloc(old, size);
}

EXPORTED void free(void *block)
{
	live -= !!block;
	__libc_free(block);
}

EXPORTED void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	return is_refused() ? MAP_FAILED
			    : (void *)syscall(SYS_mmap, address, length, (long)protection,
					      (long)flags, (long)fd, offset);
}

long live_allocations(void)
{
	return live;
}

static void ration_memory(int left)
{
	ration = left;
	rationed = true;
}

static void free_memory(void)
{
	rationed = false;
}

static void hoard_descriptors(int left)
{
	assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT }));
	while ((hoard[hoarded] = dup(STDOUT_FILENO)) >= 0)
		hoarded++;
	assert_true(hoarded >= left);
	while (left--)
		close(hoard[--hoarded]);
}

static void free_descriptors(void)
{
	while (hoarded)
		close(hoard[--hoarded]);
}

const struct shortage memory_shortage = { ration_memory, free_memory, ENOMEM };
const struct shortage descriptor_shortage = { hoard_descriptors, free_descriptors, EMFILE };
