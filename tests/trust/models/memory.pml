/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Memory with a store buffer for each thread. A load passes its thread's earlier stores, as on x86,
 * and a relaxed store passes earlier stores to other cells, as on Arm. Loads stay in order, so each
 * stands for an acquire. The includer defines THREADS and CELLS.
 */
#define DEPTH 3
#define RELAXED false
#define RELEASE true

typedef Store { byte cell; byte value; bool release };
typedef Buffer { byte used; Store at[DEPTH] };

byte memory[CELLS];
Buffer buffer[THREADS];
hidden byte place;

inline store(thread, to, what, order)
{
	d_step {
		buffer[thread].used < DEPTH;
		place = buffer[thread].used;
		buffer[thread].at[place].cell = to;
		buffer[thread].at[place].value = what;
		buffer[thread].at[place].release = order;
		buffer[thread].used++
	}
}

#define HOLDS(thread, n, from) (buffer[thread].used > n && buffer[thread].at[n].cell == (from))
#define LOAD(thread, from)						\
	(HOLDS(thread, 2, from) -> buffer[thread].at[2].value :		\
	(HOLDS(thread, 1, from) -> buffer[thread].at[1].value :		\
	(HOLDS(thread, 0, from) -> buffer[thread].at[0].value : memory[from])))

/* As a statement, it blocks until the thread's stores have landed. */
#define FENCE(thread) (buffer[thread].used == 0)

#define OWN buffer[_pid]
#define MAY_PASS(n, m) (!OWN.at[n].release && OWN.at[n].cell != OWN.at[m].cell)

inline land(n)
{
	memory[OWN.at[n].cell] = OWN.at[n].value;
	OWN.used--;
	for (place : n .. OWN.used - 1) {
		OWN.at[place].cell = OWN.at[place + 1].cell;
		OWN.at[place].value = OWN.at[place + 1].value;
		OWN.at[place].release = OWN.at[place + 1].release
	}
	OWN.at[OWN.used].cell = 0;
	OWN.at[OWN.used].value = 0;
	OWN.at[OWN.used].release = false
}

/* Declared first, so that _pid is the thread's number. */
active [THREADS] proctype drain()
{
end:	do
	:: d_step { OWN.used > 0; land(0) }
	:: d_step { OWN.used > 1 && MAY_PASS(1, 0); land(1) }
	:: d_step { OWN.used > 2 && MAY_PASS(2, 0) && MAY_PASS(2, 1); land(2) }
	od
}
