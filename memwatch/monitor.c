// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "memwatch/monitor.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "memwatch/maps.h"
#include "memwatch/uffd.h"
#include "util/util.h"

#define CLAIM_TRIES 3

/* Reads as zeroes in a child, however that was forked. */
static struct monitor {
	/* Guards the rest, and all claims. Its holder may allocate: the reader never takes it. */
	pthread_mutex_t mutex;
	_Atomic unsigned long epoch;
	unsigned long sets;
	bool running;
	int denial; /* why userfaultfd is not to be had in this process */
	bool claimed_files;
	struct map_budget budget;
	pthread_t reader;
	sem_t reader_started, may_close;
} * monitor;

/* A child keeps these. */
static unsigned long last_epoch;
static int uffd = -1, stop_fd = -1;

/* Returns the cancellation state, for unlock(). */
static int lock(void)
{
	int cancellation;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
	pthread_mutex_lock(&monitor->mutex);
	return cancellation;
}

static void unlock(int cancellation)
{
	pthread_mutex_unlock(&monitor->mutex);
	pthread_setcancelstate(cancellation, NULL);
}

static void close_descriptor(int *fd)
{
	int closing = *fd;

	*fd = -1;
	if (closing >= 0)
		close(closing);
}

static void close_descriptors(void)
{
	close_descriptor(&uffd);
	close_descriptor(&stop_fd);
}

static void *read_events(void *unused)
{
	struct pollfd fds[] = { { .fd = uffd, .events = POLLIN },
				{ .fd = stop_fd, .events = POLLIN } };

	sem_post(&monitor->reader_started);
	/* Not poll(): a tracing tool's wrapper may allocate. */
	while (!fds[1].revents && !(fds[0].revents & ~POLLIN))
		if (syscall(SYS_ppoll, fds, ARRAY_SIZE(fds), NULL, NULL, 0) > 0 &&
		    fds[0].revents == POLLIN)
			ledger_read_events(fds[0].fd);
	/* A thread discards its stack as it ends, and there would be nobody to read that event. */
	if (!sem_trywait(&monitor->may_close))
		close_descriptor(&uffd);
	return NULL;
}

static int start_reader(void)
{
	sigset_t all, saved;
	int error;

	sem_init(&monitor->reader_started, 0, 0);
	sem_init(&monitor->may_close, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	error = pthread_create(&monitor->reader, NULL, read_events, NULL);
	/* A starting thread may unmap, as under a sanitizer, so claim nothing until it runs. */
	while (!error && sem_wait(&monitor->reader_started))
		;
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (!error)
		pthread_setname_np(monitor->reader, "uhca-memwatch");
	return error;
}

static int start(void)
{
	int error = monitor->denial ? monitor->denial : uffd_open(&uffd);

	if (error == EPERM || error == EACCES || error == ENOSYS) {
		monitor->denial = error == ENOSYS ? ENOSYS : EPERM;
		return monitor->denial;
	}
	if (error)
		return error;
	stop_fd = eventfd(0, EFD_CLOEXEC);
	error = stop_fd < 0 ? errno : start_reader();
	if (error)
		close_descriptors();
	monitor->running = !error;
	monitor->budget = (struct map_budget){ 0 };
	return error;
}

/* Closing would release them too, but only if no child holds a copy of the descriptor. */
static void release_claims(void)
{
	struct mapping mapping = { 0 };
	struct maps maps;

	if (maps_open(&maps))
		return;
	while (!maps_find(&maps, mapping.range.end, &mapping))
		if (uffd_probe(uffd, mapping.range) == UFFD_CLAIMED &&
		    !uffd_claim(uffd, mapping.range))
			uffd_release(uffd, mapping.range);
	maps_close(&maps);
}

static void stop(void)
{
	release_claims();
	sem_post(&monitor->may_close);
	eventfd_write(stop_fd, 1);
	pthread_join(monitor->reader, NULL);
	close_descriptor(&stop_fd);
	monitor->running = false;
	monitor->claimed_files = false;
}

/*
 * No lock is taken before a fork: fork() goes on to take malloc's, whose holder may be waiting for
 * the reader. The child starts afresh instead.
 */
static void forget_parent(void)
{
	close_descriptors();
	memset(monitor, 0, sizeof(*monitor));
}

static void set_up(void)
{
	void *page = mmap(NULL, sizeof(*monitor), PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		return;
	madvise(page, sizeof(*monitor), MADV_WIPEONFORK);
	monitor = page;
	pthread_atfork(NULL, NULL, forget_parent);
}

int monitor_join(struct uhca_memwatch *set)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int cancellation;

	pthread_once(&once, set_up);
	if (!monitor)
		return ENOMEM;
	cancellation = lock();
	/* Relaxed: the epoch is only ever compared. */
	if (!atomic_load_explicit(&monitor->epoch, memory_order_relaxed)) {
		ledger_reset();
		atomic_store_explicit(&monitor->epoch, ++last_epoch, memory_order_relaxed);
	}
	set->epoch = last_epoch;
	monitor->sets++;
	unlock(cancellation);
	return 0;
}

void monitor_leave(void)
{
	int cancellation = lock();

	if (!--monitor->sets && monitor->running)
		stop();
	unlock(cancellation);
}

bool monitor_is_inherited(const struct uhca_memwatch *set)
{
	return set->epoch != atomic_load_explicit(&monitor->epoch, memory_order_relaxed);
}

/* The mapping may have been split since it was looked up, but not within this. */
static struct range first_page(struct range range)
{
	return (struct range){ range.start, range.start + page_size() };
}

/*
 * Claims the whole mapping, of which `wanted` is a part. Claiming less would split it, after which
 * mremap() could not grow it, and each watch would count against vm.max_map_count.
 */
static int claim_mapping(const struct mapping *mapping, struct range wanted)
{
	enum uffd_answer answer = uffd_probe(uffd, first_page(wanted));
	int error;

	if (answer == UFFD_NO_ANSWER)
		return EAGAIN;
	if (answer == UFFD_CLAIMED) {
		/* But by whom? Huge pages can only be asked about whole. */
		error = uffd_claim(uffd, wanted);
		return error == EOPNOTSUPP ? uffd_claim(uffd, mapping->range) : error;
	}
	/* Any watch here is of an earlier mapping, and the claim would hide that it is gone. */
	ledger_record(mapping->range, UHCA_WATCH_DETACHED);
	if (!map_budget_take(&monitor->budget))
		return ENOSPC;
	error = uffd_claim(uffd, mapping->range);
	if (!error && !mapping->anonymous)
		monitor->claimed_files = true;
	return error;
}

static int claim_mappings(struct range pages, unsigned int flags)
{
	struct mapping mapping;
	struct maps maps;
	int error = maps_open(&maps);

	if (error)
		return error;
	while (!error && pages.start < pages.end) {
		error = maps_find(&maps, pages.start, &mapping);
		if (error == ENOENT || (!error && mapping.range.start > pages.start))
			error = EFAULT;
		if (error)
			break;
		if (!mapping.anonymous && !(flags & UHCA_WATCH_ALLOW_FILES))
			error = EMEDIUMTYPE;
		else
			error = claim_mapping(&mapping, range_intersection(pages, mapping.range));
		pages.start = mapping.range.end;
	}
	maps_close(&maps);
	return error;
}

static int claim(struct range pages, unsigned int flags)
{
	bool any_claim_will_do = !monitor->claimed_files || (flags & UHCA_WATCH_ALLOW_FILES);
	int error, tries = 0;

	if (any_claim_will_do && uffd_probe(uffd, pages) == UFFD_CLAIMED &&
	    !uffd_claim(uffd, pages))
		return 0;
	/* Another thread may put something else into the rest of a mapping while we claim it. */
	do
		error = claim_mappings(pages, flags);
	while ((error == EOPNOTSUPP || error == EBUSY) && ++tries < CLAIM_TRIES);
	return error;
}

int monitor_claim(struct range pages, unsigned int flags)
{
	int cancellation = lock();
	int error = monitor->running ? 0 : start();

	if (!error)
		error = claim(pages, flags);
	unlock(cancellation);
	return error;
}

static uintptr_t next_cut(struct uhca_watch *watch, struct range pages)
{
	uintptr_t next = pages.end;

	for (int i = 0; i < WATCH_CUTS; i++) {
		/* Relaxed: any page boundary will do. */
		uintptr_t cut = atomic_load_explicit(&watch->cuts[i], memory_order_relaxed);

		if (cut > pages.start && cut < next)
			next = cut;
	}
	return next;
}

static enum uffd_answer probe_by_cuts(struct uhca_watch *watch, struct range pages, bool in_use)
{
	enum uffd_answer answer = UFFD_CLAIMED;

	if (in_use && next_cut(watch, pages) != pages.end && uffd_probe_across(uffd, pages))
		return UFFD_CLAIMED;
	while (answer == UFFD_CLAIMED && pages.start < pages.end) {
		struct range piece = { pages.start, next_cut(watch, pages) };

		answer = uffd_probe(uffd, piece);
		pages.start = piece.end;
	}
	return answer;
}

/* Records the parts of `pages` that have lost their claim, and learns the cuts. False if unsure. */
static bool survey(struct uhca_watch *watch, struct range pages, struct maps *maps)
{
	struct mapping mapping = { 0 };

	for (unsigned int cuts = 0; pages.start < pages.end; cuts++) {
		struct range piece = pages;
		enum uffd_answer answer;
		int error = 0;

		if (mapping.range.end <= pages.start)
			error = maps_find(maps, pages.start, &mapping);
		if (error && error != ENOENT)
			return false;
		if (!error)
			piece.end = MIN(pages.end, mapping.range.start > pages.start
							   ? mapping.range.start
							   : mapping.range.end);
		answer = uffd_probe(uffd, first_page(piece));
		if (answer == UFFD_NO_ANSWER)
			return false;
		if (answer == UFFD_UNCLAIMED)
			ledger_record(piece, UHCA_WATCH_DETACHED);
		if (piece.end < pages.end)
			atomic_store_explicit(&watch->cuts[cuts % WATCH_CUTS], piece.end,
					      memory_order_relaxed);
		pages.start = piece.end;
	}
	return true;
}

static bool survey_locked(struct uhca_watch *watch, struct range pages)
{
	int cancellation = lock();
	struct maps maps;
	bool sure = !maps_open(&maps);

	if (sure) {
		sure = survey(watch, pages, &maps);
		maps_close(&maps);
	}
	unlock(cancellation);
	return sure;
}

enum uhca_watch_state monitor_query(struct uhca_watch *watch, struct range pages, bool in_use)
{
	/* The kernel first: once it has answered, the ledger has all that came before. */
	enum uffd_answer answer = probe_by_cuts(watch, pages, in_use);
	enum uhca_watch_state state = ledger_state(watch, pages);

	if (answer == UFFD_CLAIMED || state != UHCA_WATCH_UNCHANGED)
		return state;
	if (answer == UFFD_NO_ANSWER || !survey_locked(watch, pages))
		return UHCA_WATCH_UNKNOWN;
	return ledger_state(watch, pages);
}
