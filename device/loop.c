// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/loop.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "util/idmap.h"

TAILQ_HEAD(timer_list, timer);

static struct {
	int epoll_fd;
	/* Events carry ids, since a watch can go between the wait and the dispatch. */
	struct idmap watches;
	struct watch alarm;
	uint64_t alarm_deadline;  /* 0 if it is not set */
	struct timer_list timers; /* soonest first */
} loop;

int watch_open(struct watch *watch, int fd, uint32_t events,
	       void (*ready)(struct watch *watch, uint32_t events))
{
	struct epoll_event event = { .events = events };
	uint32_t id;
	int error;

	*watch = (struct watch){ .fd = -1 };
	if (fd < 0)
		return errno;
	error = idmap_add(&loop.watches, watch, &id);
	if (error)
		goto close_fd;
	event.data.u64 = id;
	if (ready && epoll_ctl(loop.epoll_fd, EPOLL_CTL_ADD, fd, &event)) {
		error = errno;
		goto remove_id;
	}
	*watch = (struct watch){ .fd = fd, .id = id, .ready = ready };
	return 0;

remove_id:
	idmap_remove(&loop.watches, id);
close_fd:
	close(fd);
	return error;
}

void watch_change(struct watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.u64 = watch->id };

	epoll_ctl(loop.epoll_fd, EPOLL_CTL_MOD, watch->fd, &event);
}

int watch_release(struct watch *watch)
{
	int fd = watch->fd;

	epoll_ctl(loop.epoll_fd, EPOLL_CTL_DEL, fd, NULL);
	idmap_remove(&loop.watches, watch->id);
	*watch = (struct watch){ .fd = -1 };
	return fd;
}

void watch_close(struct watch *watch)
{
	if (watch->id)
		close(watch_release(watch));
}

/* A deadline of 0 clears the alarm. */
static void set_alarm(uint64_t deadline)
{
	struct itimerspec when = { .it_value = { .tv_sec = (time_t)(deadline / NS_PER_SEC),
						 .tv_nsec = (long)(deadline % NS_PER_SEC) } };

	loop.alarm_deadline = deadline;
	timerfd_settime(loop.alarm.fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static void ring_by(uint64_t deadline)
{
	if (!loop.alarm_deadline || deadline < loop.alarm_deadline)
		set_alarm(deadline);
}

void loop_kick(void)
{
	ring_by(1);
}

/* Delays fall into a few classes, so the place is nearly always close to the nearer end. */
static void insert_timer(struct timer *timer)
{
	struct timer *first = TAILQ_FIRST(&loop.timers);
	struct timer *last = TAILQ_LAST(&loop.timers, timer_list);

	if (!first || timer->deadline >= last->deadline) {
		TAILQ_INSERT_TAIL(&loop.timers, timer, entry);
	} else if (timer->deadline <= first->deadline + (last->deadline - first->deadline) / 2) {
		while (first->deadline <= timer->deadline)
			first = TAILQ_NEXT(first, entry);
		TAILQ_INSERT_BEFORE(first, timer, entry);
	} else {
		while (last->deadline > timer->deadline)
			last = TAILQ_PREV(last, timer_list, entry);
		TAILQ_INSERT_AFTER(&loop.timers, last, timer, entry);
	}
}

void timer_start(struct timer *timer, uint64_t delay_ns, void (*expired)(struct timer *timer))
{
	timer_stop(timer);
	timer->deadline = monotonic_ns() + delay_ns;
	timer->expired = expired;
	insert_timer(timer);
	ring_by(timer->deadline);
}

void timer_stop(struct timer *timer)
{
	if (!timer->deadline)
		return;
	TAILQ_REMOVE(&loop.timers, timer, entry);
	timer->deadline = 0;
}

static void run_timers(struct watch *watch, uint32_t events)
{
	uint64_t now = monotonic_ns();
	struct timer *timer;

	while ((timer = TAILQ_FIRST(&loop.timers)) && timer->deadline <= now) {
		timer_stop(timer);
		timer->expired(timer);
	}
	/* Setting a timerfd also makes it unreadable. */
	set_alarm(timer ? timer->deadline : 0);
}

int send_now(int fd, const void *message, size_t size)
{
	long sent = syscall(SYS_sendto, fd, message, size, MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0);

	return sent < 0 ? errno : 0;
}

int loop_wait(struct epoll_event events[LOOP_BATCH], int timeout_ms)
{
	int ready = epoll_wait(loop.epoll_fd, events, LOOP_BATCH, timeout_ms);

	return ready < 0 && errno == EINTR ? 0 : ready;
}

void loop_dispatch(const struct epoll_event *events, int ready)
{
	for (int i = 0; i < ready; i++) {
		struct watch *watch = idmap_get(&loop.watches, events[i].data.u64);

		if (watch)
			watch->ready(watch, events[i].events);
	}
}

void loop_disown(void)
{
	struct watch *watch;

	idmap_foreach(&loop.watches, id, watch)
		close(watch->fd);
	close(loop.epoll_fd);
}

static int start(void)
{
	int error;

	loop.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (loop.epoll_fd < 0)
		return errno;
	TAILQ_INIT(&loop.timers);
	error = watch_open(&loop.alarm, timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), EPOLLIN,
			   run_timers);
	if (error)
		close(loop.epoll_fd);
	return error;
}

static void stop(void)
{
	watch_close(&loop.alarm);
	close(loop.epoll_fd);
}

const struct device_part loop_part = { start, stop, &loop, sizeof(loop) };
