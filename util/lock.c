// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "util/lock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Withdrawing a bias costs about as much as this many uses of the mutex. */
#define STREAK_FOR_BIAS 512
#define SPINS_BEFORE_SLEEP 2000

static pthread_once_t register_once = PTHREAD_ONCE_INIT;
static bool can_bias;

static void register_membarrier(void)
{
	can_bias = !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
}

void uhca_lock_init(struct uhca_lock *lock)
{
	pthread_once(&register_once, register_membarrier);
	*lock = (struct uhca_lock){ .mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP };
}

void uhca_lock_destroy(struct uhca_lock *lock)
{
	pthread_mutex_destroy(&lock->mutex);
}

static void withdraw_bias(struct uhca_lock *lock, struct uhca_lock_seat *seat)
{
	static const struct timespec nap = { .tv_nsec = 5 * NS_PER_US };

	atomic_store_explicit(&lock->bias, NULL, memory_order_seq_cst);
	syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);

	/* Acquire: pairs with uhca_unlock(). The thread inside may need this very core. */
	for (int spins = 0; atomic_load_explicit(&seat->inside, memory_order_acquire);)
		if (spins < SPINS_BEFORE_SLEEP)
			spins++;
		else
			/* Not nanosleep(): that is a cancellation point. */
			syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &nap, NULL);
}

static void grant_bias(struct uhca_lock *lock, void *thread)
{
	for (struct uhca_lock_seat *seat = lock->seats; seat < lock->seats + UHCA_LOCK_SEATS;
	     seat++) {
		if (!seat->thread)
			seat->thread = thread;
		if (seat->thread == thread) {
			atomic_store_explicit(&lock->bias, seat, memory_order_release);
			return;
		}
	}
}

void uhca_lock_by_mutex(struct uhca_lock *lock)
{
	void *thread = __builtin_thread_pointer();
	struct uhca_lock_seat *seat;

	pthread_mutex_lock(&lock->mutex);
	seat = atomic_load_explicit(&lock->bias, memory_order_relaxed);
	if (seat)
		withdraw_bias(lock, seat);
	lock->entered_by = NULL;

	if (lock->last_thread != thread) {
		lock->last_thread = thread;
		lock->streak = 0;
	}
	if (++lock->streak == STREAK_FOR_BIAS && can_bias)
		grant_bias(lock, thread);
}
