/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The biased lock (util/lock.c): one thread at a time is inside, each sees what the one before it
 * wrote, and none waits for ever. Any use of the mutex may grant a bias.
 */
#define THREADS 2
#define ENTRIES 3

#ifdef RELAXED_UNLOCK
#define UNLOCK_ORDER RELAXED
#else
#define UNLOCK_ORDER RELEASE
#endif

#define SEAT (me + 1)
#define BIAS 0 /* a seat, or 0; the cells after it are the seats' `inside` */
#define GUARDED (THREADS + 1)
#define CELLS (GUARDED + 1)
#include "memory.pml"

bool mutex;
byte holders, entries;

inline withdraw_bias()
{
	store(me, BIAS, 0, RELEASE);
	FENCE(me);
#ifndef NO_MEMBARRIER
	FENCE(1 - me);
#endif
	!LOAD(me, seat)
}

inline lock_by_mutex()
{
	d_step { !mutex; mutex = true };
	seat = LOAD(me, BIAS);
	if
	:: seat -> withdraw_bias()
	:: else
	fi;
	seat = 0;
	if
	:: store(me, BIAS, SEAT, RELEASE)
	:: skip
	fi
}

inline lock()
{
	if
	:: LOAD(me, BIAS) == SEAT ->
		store(me, SEAT, true, RELAXED);
		if
		:: LOAD(me, BIAS) == SEAT -> seat = SEAT
		:: else -> store(me, SEAT, false, RELEASE); lock_by_mutex()
		fi
	:: else -> lock_by_mutex()
	fi
}

inline unlock()
{
	if
	:: seat -> store(me, SEAT, false, UNLOCK_ORDER)
	:: else -> d_step { FENCE(me); mutex = false }
	fi
}

active [THREADS] proctype user()
{
	byte me = _pid - THREADS;
	byte round, seat;

	for (round : 1 .. ENTRIES) {
		lock();
		d_step { holders++; assert(holders == 1 && LOAD(me, GUARDED) == entries); entries++ };
		store(me, GUARDED, entries, RELAXED);
		holders--;
		unlock()
	}
}
