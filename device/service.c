// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/service.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "device/guard/guard.h"
#include "device/loop.h"
#include "device/transport/peer.h"
#include "util/log.h"

/* After this many polls with no CQ armed, the application is trusted to keep polling. */
#define POLLS_FOR_TRUST 64
/* How often the service thread then checks that it does. */
#define TICK_MIN_MS 1
#define TICK_MAX_MS 4

/* The longest that the service thread spins for more work, and serves between looks at its loop. */
#define SPIN_NS (50 * NS_PER_US)
#define SERVE_NS (500 * NS_PER_US)
#define SLICE_NS (100 * NS_PER_US)

/* Fruitless polls before the core is offered to others, when it is our own and when it is shared.
 */
#define PATIENCE_MAX 4096
#define PATIENCE_MIN 16
/* A shorter yield found no other thread. A longer one fed a thread that does not take turns. */
#define TURN_MIN_NS (2 * NS_PER_US)
#define TURN_MAX_NS (600 * NS_PER_US)

static struct {
	/* Written under the lock. The service thread reads them without, to leave the bias alone.
	 */
	atomic_uint polls;
	atomic_bool polled;

	unsigned int untrusted_polls;
	unsigned int idle_polls;
	atomic_uint patience;
	bool posted;
	bool stopping;
	bool running;
	pthread_t thread;
} service;

static bool is_polled(void)
{
	return atomic_load_explicit(&service.polled, memory_order_relaxed);
}

static void set_attention(enum attention attention)
{
	atomic_store_explicit(&service.polled, attention == ATTENTION_POLLED, memory_order_relaxed);
	peers_set_attention(attention);
}

/* Ranks that spin in a poll take turns quickly when they outnumber the cores. */
static NOINLINE void offer_core(void)
{
	unsigned int patience = atomic_load_explicit(&service.patience, memory_order_relaxed);
	uint64_t start = monotonic_ns();
	uint64_t turn;

	sched_yield();
	turn = monotonic_ns() - start;
	if (turn > TURN_MAX_NS)
		patience = PATIENCE_MAX;
	else if (turn > TURN_MIN_NS)
		patience = MAX(patience / 2, PATIENCE_MIN);
	else
		patience = MIN(patience * 2, PATIENCE_MAX);
	atomic_store_explicit(&service.patience, patience, memory_order_relaxed);
}

static NOINLINE void consider_trust(void)
{
	if (!service.running || ++service.untrusted_polls < POLLS_FOR_TRUST)
		return;
	service.untrusted_polls = 0;
	set_attention(ATTENTION_POLLED);
	loop_kick();
}

ALWAYS_INLINE void service_poll(void)
{
	bool bored = false;

	device_lock();
	atomic_store_explicit(&service.polls,
			      atomic_load_explicit(&service.polls, memory_order_relaxed) + 1,
			      memory_order_relaxed);
	if (unlikely(!is_polled()))
		consider_trust();
	if (peers_poll()) {
		service.idle_polls = 0;
	} else if (unlikely(++service.idle_polls >=
			    atomic_load_explicit(&service.patience, memory_order_relaxed))) {
		service.idle_polls = 0;
		bored = true;
	}
	device_unlock();
	if (unlikely(bored))
		offer_core();
}

void service_expect_sleep(void)
{
	service.untrusted_polls = 0;
	service.posted = true;
	if (!is_polled())
		return;
	set_attention(ATTENTION_ASLEEP);
	if (peers_serve())
		loop_kick();
}

void service_note_post(void)
{
	service.posted = true;
}

/*
 * Serves until there is no more work, and says whether it cut that short. A spin keeps an active
 * application off this core, so then it lasts no longer than the work that came before it.
 */
static bool serve(bool *spun)
{
	uint64_t start = monotonic_ns();
	uint64_t last_work = start;
	bool passive = !service.posted;
	bool worked = false;

	service.posted = false;
	while (!is_polled() && !service.stopping) {
		bool found = peers_serve();
		uint64_t now = monotonic_ns();
		uint64_t spin = passive || *spun ? SPIN_NS : MIN(last_work - start, SPIN_NS);

		if (found) {
			worked = true;
			last_work = now;
		} else if (!(worked || *spun) || now - last_work >= spin) {
			break;
		}
		if (now - start > SERVE_NS)
			return true;
		if (worked && (passive || last_work - start > 2 * NS_PER_US))
			peers_set_attention(ATTENTION_SPINNING);
		device_unlock();
		device_lock();
	}
	return false;
}

/* Does the work of a process that does not poll. Returns how long to sleep, as epoll_wait() wants.
 */
static int attend(bool *busy, bool was_polled)
{
	bool unfenced;

	*busy = serve(busy);
	if (is_polled())
		return TICK_MIN_MS;
	if (*busy)
		return 0;

	unfenced = was_polled || peers_attention() == ATTENTION_SPINNING;
	set_attention(ATTENTION_ASLEEP);
	if (peers_serve())
		return 0;
	/*
	 * A peer that saw us polling or spinning used no fence, so its packet may have been unseen
	 * just now although it did not see us asleep. Look once more, long after its store landed.
	 */
	return unfenced ? TICK_MIN_MS : -1;
}

/* A short slice lets this thread preempt an application that spins on memory (Linux 6.12). */
static void ask_for_short_slice(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attr = { 0 };

	if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) || attr.policy != SCHED_OTHER)
		return;
	attr.runtime = SLICE_NS;
	syscall(SYS_sched_setattr, 0, &attr, 0);
}

static void *service_main(void *unused)
{
	struct epoll_event events[LOOP_BATCH];
	unsigned int last_polls = 0;
	int timeout = TICK_MIN_MS;
	bool stopping = false;
	bool busy = false;

	prctl(PR_SET_NAME, "uhca");
	ask_for_short_slice();
	while (!stopping) {
		int ready = loop_wait(events, timeout);
		unsigned int polls = atomic_load_explicit(&service.polls, memory_order_relaxed);
		bool polling = polls != last_polls;

		if (ready < 0) {
			uhca_error(
				"the program closed a descriptor of the device, which stops: %m");
			break;
		}
		last_polls = polls;
		guard_keep();
		if (!ready && polling && is_polled()) {
			timeout = MIN(MAX(2 * timeout, TICK_MIN_MS), TICK_MAX_MS);
			continue;
		}

		device_lock();
		loop_dispatch(events, ready);
		if (polling && is_polled()) {
			peers_serve();
			timeout = TICK_MIN_MS;
		} else {
			bool was_polled = is_polled();

			atomic_store_explicit(&service.polled, false, memory_order_relaxed);
			timeout = attend(&busy, was_polled || (ready && timeout > 0));
		}
		stopping = service.stopping;
		device_unlock();
	}
	return NULL;
}

static int start(void)
{
	sigset_t blocked, previous;
	int error;

	/* The application's signals are not for this thread, but its own faults are. */
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &previous);
	atomic_store_explicit(&service.patience, PATIENCE_MAX, memory_order_relaxed);
	error = pthread_create(&service.thread, NULL, service_main, NULL);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	service.running = !error;
	return error;
}

static void stop(void)
{
	service.stopping = true;
	loop_kick();
	device_unlock();
	pthread_join(service.thread, NULL);
	device_lock();
}

const struct device_part service_part = { start, stop, &service, sizeof(service) };
