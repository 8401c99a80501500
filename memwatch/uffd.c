// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "memwatch/uffd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <valgrind/valgrind.h>

#include "util/util.h"

#define FEATURE_EVENTS \
	(UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_EVENT_REMOVE)
/* Linux 6.7. With it, files and System V memory can be claimed too. */
#define FEATURE_WP_ASYNC (1ULL << 15)

#define PROBE_YIELDS 100
#define PROBE_NAP_US 20
#define PROBE_PATIENCE_NS (2 * NS_PER_SEC)

static struct uffdio_range kernel_range(struct range range)
{
	return (struct uffdio_range){ .start = range.start, .len = range.end - range.start };
}

static int open_with(uint64_t features, int *fd)
{
	struct uffdio_api api = { .api = UFFD_API, .features = features };
	int opened = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);

	if (opened < 0)
		return errno == EINVAL ? ENOSYS : errno;
	if (ioctl(opened, UFFDIO_API, &api) || !(api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP) ||
	    !(api.features & UFFD_FEATURE_MINOR_SHMEM)) {
		close(opened);
		return EINVAL;
	}
	*fd = opened;
	return 0;
}

int uffd_open(int *fd)
{
	int error;

	/* It lacks the call, and says so at length. */
	if (RUNNING_ON_VALGRIND)
		return ENOSYS;
	error = open_with(FEATURE_EVENTS | FEATURE_WP_ASYNC, fd);
	if (error == EINVAL)
		error = open_with(FEATURE_EVENTS, fd);
	return error == EINVAL ? ENOSYS : error;
}

int uffd_claim(int fd, struct range range)
{
	struct uffdio_register request = { .range = kernel_range(range),
					   .mode = UFFDIO_REGISTER_MODE_WP };

	if (!ioctl(fd, UFFDIO_REGISTER, &request))
		return 0;
	return errno == EINVAL || errno == EPERM ? EOPNOTSUPP : errno;
}

void uffd_release(int fd, struct range range)
{
	struct uffdio_range request = kernel_range(range);

	ioctl(fd, UFFDIO_UNREGISTER, &request);
}

/*
 * UFFDIO_CONTINUE fails with EAGAIN from the start of a change until its event has been read, and
 * with ENOENT unless one claimed mapping holds the range. Only then does it look at the kind of
 * memory: it refuses most kinds, and in shared memory at worst maps pages that exist already.
 */
static int try_continue(int fd, struct range range)
{
	struct uffdio_continue request = { .range = kernel_range(range),
					   .mode = UFFDIO_CONTINUE_MODE_DONTWAKE };

	if (!ioctl(fd, UFFDIO_CONTINUE, &request) || request.mapped > 0)
		return 0;
	/* `mapped` is set only if the request itself was understood. */
	if (request.mapped == -EINVAL || request.mapped == -EEXIST || request.mapped == -EFAULT)
		return 0;
	return errno;
}

enum uffd_answer uffd_probe(int fd, struct range range)
{
	uint64_t deadline = 0;
	int error;

	for (int tries = 0; (error = try_continue(fd, range)) == EAGAIN; tries++) {
		if (tries < PROBE_YIELDS) {
			sched_yield();
			continue;
		}
		if (!deadline)
			deadline = monotonic_ns() + PROBE_PATIENCE_NS;
		else if (monotonic_ns() > deadline)
			break;
		/* Not usleep(): our callers hold locks, and must not be cancelled. */
		syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = PROBE_NAP_US * NS_PER_US },
			NULL);
	}
	if (!error)
		return UFFD_CLAIMED;
	return error == ENOENT ? UFFD_UNCLAIMED : UFFD_NO_ANSWER;
}

bool uffd_probe_across(int fd, struct range range)
{
	struct uffdio_writeprotect request = { .range = kernel_range(range),
					       .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE };

	return !ioctl(fd, UFFDIO_WRITEPROTECT, &request);
}

void uffd_read(int fd, void (*replaced)(struct range range, enum uhca_watch_state state))
{
	struct uffd_msg events[32];
	/* Not read(): a tracing tool's wrapper may allocate. */
	long size = syscall(SYS_read, fd, events, sizeof(events));

	for (long i = 0; i < size / (long)sizeof(events[0]); i++) {
		const struct uffd_msg *event = &events[i];

		if (event->event == UFFD_EVENT_REMAP) {
			uintptr_t from = event->arg.remap.from, to = event->arg.remap.to;
			uintptr_t length = event->arg.remap.len;

			replaced((struct range){ from, from + length }, UHCA_WATCH_MOVED);
			/* The claim moves along, and would hide that the target was detached. */
			replaced((struct range){ to, to + length }, UHCA_WATCH_UNMAPPED);
		} else {
			replaced((struct range){ event->arg.remove.start, event->arg.remove.end },
				 event->event == UFFD_EVENT_UNMAP ? UHCA_WATCH_UNMAPPED
								  : UHCA_WATCH_DISCARDED);
		}
	}
}
