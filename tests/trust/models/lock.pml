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

/* A thread's seat has its number. The first seat is checked in line. */
#define BIASED(seat) (seat)
#define INSIDE(seat) (THREADS + (seat))
#define BY_ANOTHER_WAY (2 * THREADS)
#define GUARDED (BY_ANOTHER_WAY + 1)
#define CELLS (GUARDED + 1)
#include "memory.pml"

#define NOBODY THREADS

bool mutex;
byte bias = NOBODY; /* under the mutex */
byte holders, entries;

inline withdraw_bias()
{
	store(me, BIASED(bias), false, RELEASE);
	FENCE(me);
#ifndef NO_MEMBARRIER
	FENCE(1 - me);
#endif
	d_step { !LOAD(me, INSIDE(bias)); bias = NOBODY }
}

inline lock_by_mutex()
{
	d_step { !mutex; mutex = true };
	if
	:: bias != NOBODY -> withdraw_bias()
	:: else
	fi;
	seated = false;
	if
	:: bias = me; store(me, BIASED(me), true, RELAXED)
	:: skip
	fi
}

inline lock()
{
	if
	:: LOAD(me, BIASED(me)) ->
		store(me, INSIDE(me), true, RELAXED);
		if
		:: LOAD(me, BIASED(me)) -> seated = true
		:: else -> store(me, INSIDE(me), false, RELEASE); lock_by_mutex()
		fi
	:: else -> lock_by_mutex()
	fi;
	if
	:: !seated || me != 0 -> store(me, BY_ANOTHER_WAY, true, RELAXED)
	:: else
	fi
}

inline unlock()
{
	if
	:: LOAD(me, BY_ANOTHER_WAY) ->
		assert(!seated || me != 0);
		store(me, BY_ANOTHER_WAY, false, RELAXED);
		if
		:: seated -> store(me, INSIDE(me), false, UNLOCK_ORDER)
		:: else -> d_step { FENCE(me); mutex = false }
		fi
	:: else ->
		assert(seated && me == 0);
		store(me, INSIDE(0), false, UNLOCK_ORDER)
	fi
}

active [THREADS] proctype user()
{
	byte me = _pid - THREADS;
	byte round;
	bool seated;

	for (round : 1 .. ENTRIES) {
		lock();
		d_step { holders++; assert(holders == 1 && LOAD(me, GUARDED) == entries); entries++ };
		store(me, GUARDED, entries, RELAXED);
		holders--;
		unlock()
	}
}
