/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A mutex that costs no atomic instruction while one thread is its only user.
 *
 * An atomic instruction waits for every earlier store, and on the data path those go to cache lines
 * that another core is polling. So a thread that takes a lock many times in a row is given a bias:
 * it then enters by marking its seat and looking again. Any other thread takes the mutex, withdraws
 * the bias, and pays for the missing fence with membarrier().
 *
 * The lock is not recursive, and is released by the thread that took it.
 */
#ifndef UHCA_UTIL_LOCK_H
#define UHCA_UTIL_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "util/util.h"

/*
 * A seat is never handed on, since its thread may be about to mark it on the strength of a bias
 * that it has already lost. Threads that find no seat always use the mutex.
 */
#define UHCA_LOCK_SEATS 4

struct uhca_lock_seat {
	void *thread;
	atomic_bool inside;
};

struct uhca_lock {
	struct uhca_lock_seat *_Atomic bias;
	/* Belongs to the holder: its seat, or NULL if it holds the mutex. */
	struct uhca_lock_seat *entered_by;
	struct uhca_lock_seat seats[UHCA_LOCK_SEATS];

	pthread_mutex_t mutex;
	void *last_thread;
	unsigned int streak;
};

void uhca_lock_init(struct uhca_lock *lock);
void uhca_lock_destroy(struct uhca_lock *lock);
void uhca_lock_by_mutex(struct uhca_lock *lock);

static inline void uhca_lock(struct uhca_lock *lock)
{
	/* Acquire: pairs with the release in grant_bias(), for seat->thread. */
	struct uhca_lock_seat *seat = atomic_load_explicit(&lock->bias, memory_order_acquire);

	if (likely(seat && seat->thread == __builtin_thread_pointer())) {
		atomic_store_explicit(&seat->inside, true, memory_order_relaxed);
		/* The membarrier() in withdraw_bias() makes this a full fence when it matters. */
		atomic_signal_fence(memory_order_seq_cst);
		if (likely(atomic_load_explicit(&lock->bias, memory_order_acquire) == seat)) {
			lock->entered_by = seat;
			return;
		}
		atomic_store_explicit(&seat->inside, false, memory_order_release);
	}
	uhca_lock_by_mutex(lock);
}

static inline void uhca_unlock(struct uhca_lock *lock)
{
	struct uhca_lock_seat *seat = lock->entered_by;

	if (likely(seat))
		/* Release: pairs with the acquire in withdraw_bias(). */
		atomic_store_explicit(&seat->inside, false, memory_order_release);
	else
		pthread_mutex_unlock(&lock->mutex);
}

#endif
