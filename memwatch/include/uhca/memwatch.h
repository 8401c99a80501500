/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Notification that the pages behind an address were replaced, and a registration cache built on
 * it. See uhca_memwatch(3) and uhca_regcache(3).
 *
 * Any thread may call any function, but not from a signal handler. Functions that can fail return 0
 * or a positive errno.
 */
#ifndef UHCA_MEMWATCH_H
#define UHCA_MEMWATCH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct ibv_mr;
struct ibv_pd;
struct uhca_memwatch; /* a set of watches, with one descriptor */
struct uhca_watch;
struct uhca_regcache;

/* Only UHCA_WATCH_UNCHANGED means that a registration of the range is still good. */
enum uhca_watch_state {
	UHCA_WATCH_UNCHANGED,
	UHCA_WATCH_UNKNOWN,   /* the kernel gave no answer this time */
	UHCA_WATCH_UNMAPPED,  /* munmap, mmap(MAP_FIXED), brk, a shrinking mremap */
	UHCA_WATCH_MOVED,     /* mremap */
	UHCA_WATCH_DISCARDED, /* madvise */
	UHCA_WATCH_DETACHED,  /* shmdt, shmat(SHM_REMAP) */
	UHCA_WATCH_FORKED,    /* the watch belongs to a parent process */
};

enum uhca_watch_flags {
	/* Accept files and shared memory, in which truncation and hole punching go unseen. */
	UHCA_WATCH_ALLOW_FILES = 1 << 0,
};

int uhca_memwatch_create(struct uhca_memwatch **set);
/* Also removes the set's watches. */
void uhca_memwatch_destroy(struct uhca_memwatch *set);

/* Watch first, then register. uhca_memwatch_strerror() says why a range cannot be watched. */
int uhca_memwatch_add(struct uhca_memwatch *set, const void *address, size_t length,
		      unsigned int flags, void *context, struct uhca_watch **watch);
void uhca_memwatch_remove(struct uhca_watch *watch);
void *uhca_memwatch_context(const struct uhca_watch *watch);

enum uhca_watch_state uhca_memwatch_query(struct uhca_watch *watch);
/* Asks about a part of the range. Bytes outside the watch are UHCA_WATCH_UNKNOWN. */
enum uhca_watch_state uhca_memwatch_query_range(struct uhca_watch *watch, const void *address,
						size_t length);

/* Readable while uhca_memwatch_next() has something to return. Only poll it. */
int uhca_memwatch_fd(const struct uhca_memwatch *set);
/* Returns each watch once, after its first change; NULL if there is none. Does not wait. */
struct uhca_watch *uhca_memwatch_next(struct uhca_memwatch *set);

const char *uhca_memwatch_strstate(enum uhca_watch_state state);
const char *uhca_memwatch_strerror(int error);

struct uhca_regcache_attr {
	struct ibv_pd *pd;
	unsigned int access; /* enum ibv_access_flags, for every region */
	size_t max_regions;  /* 0 means 1024 */
	size_t max_bytes;    /* 0 means no limit */
};

/* Belongs to the cache. */
struct uhca_region {
	struct ibv_mr *mr; /* covers what was asked for, and perhaps more */
	int watch_error;   /* 0, or why the range cannot be watched, and so is not cached */
};

enum uhca_regcache_counter {
	UHCA_REGCACHE_HITS,
	UHCA_REGCACHE_MISSES,
	UHCA_REGCACHE_UNWATCHED, /* misses on ranges that cannot be watched */
	UHCA_REGCACHE_STALE,	 /* regions dropped because their pages were replaced */
	UHCA_REGCACHE_EVICTED,	 /* regions dropped to make room */
	UHCA_REGCACHE_REGIONS,	 /* cached now */
	UHCA_REGCACHE_BYTES,	 /* cached now */
};

int uhca_regcache_create(const struct uhca_regcache_attr *attr, struct uhca_regcache **cache);
/* EBUSY, with nothing changed, while a region has not been put back. */
int uhca_regcache_destroy(struct uhca_regcache *cache);

int uhca_regcache_get(struct uhca_regcache *cache, void *address, size_t length,
		      const struct uhca_region **region);
void uhca_regcache_put(struct uhca_regcache *cache, const struct uhca_region *region);
/* Empties the cache. Regions in use are deregistered when they are put back. */
void uhca_regcache_flush(struct uhca_regcache *cache);
uint64_t uhca_regcache_count(struct uhca_regcache *cache, enum uhca_regcache_counter counter);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
