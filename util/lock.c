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
static _Thread_local bool stands_back;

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

void uhca_lock_stand_back(void)
{
	stands_back = true;
}

static void withdraw_bias(struct uhca_lock *lock)
{
	static const struct timespec nap = { .tv_nsec = 5 * NS_PER_US };
	struct uhca_lock_seat *seat = lock->bias;

	lock->bias = NULL;
	atomic_store_explicit(&seat->biased, NULL, memory_order_seq_cst);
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
	for (struct uhca_lock_seat *seat = lock->seats + stands_back;
	     seat < lock->seats + UHCA_LOCK_SEATS; seat++) {
		if (!seat->thread)
			seat->thread = thread;
		if (seat->thread == thread) {
			lock->bias = seat;
			atomic_store_explicit(&seat->biased, thread, memory_order_relaxed);
			return;
		}
	}
}

static NOINLINE void lock_by_mutex(struct uhca_lock *lock)
{
	void *thread = __builtin_thread_pointer();

	pthread_mutex_lock(&lock->mutex);
	if (lock->bias)
		withdraw_bias(lock);
	lock->by_another_way = true;
	lock->entered_by = NULL;

	if (lock->last_thread != thread) {
		lock->last_thread = thread;
		lock->streak = 0;
	}
	if (++lock->streak == STREAK_FOR_BIAS && can_bias)
		grant_bias(lock, thread);
}

NOINLINE void uhca_lock_another_way(struct uhca_lock *lock)
{
	for (struct uhca_lock_seat *seat = lock->seats + 1; seat < lock->seats + UHCA_LOCK_SEATS;
	     seat++) {
		if (uhca_lock_by_seat(seat)) {
			lock->by_another_way = true;
			lock->entered_by = seat;
			return;
		}
	}
	lock_by_mutex(lock);
}

NOINLINE void uhca_unlock_another_way(struct uhca_lock *lock)
{
	lock->by_another_way = false;
	if (lock->entered_by)
		atomic_store_explicit(&lock->entered_by->inside, false, memory_order_release);
	else
		pthread_mutex_unlock(&lock->mutex);
}
