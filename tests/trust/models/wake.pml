/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Sleeping and waking (device/service.c, device/link/shm.c): no process sleeps for good while a
 * packet waits for it. The receiver stands for whichever thread holds its device's lock.
 *
 * A sender that sees its peer polling uses no fence. The sleeper makes up for that by looking again
 * a tick later, and so the protocol, like this model, assumes that a store lands within a tick.
 */
#define PACKETS 3

#define ASLEEP 0
#define WOKEN 1
#define LOOKING 2 /* ATTENTION_SPINNING or ATTENTION_POLLED */

#define SENDER 0
#define RECEIVER 1
#define THREADS 2
#define SENT 0
#define ATTENTION 1
#define CELLS 2
#include "memory.pml"

byte socket;

active proctype sender()
{
	byte sent;

	for (sent : 1 .. PACKETS) {
		store(SENDER, SENT, sent, RELEASE);
		if
		:: LOAD(SENDER, ATTENTION) != LOOKING ->
#ifndef NO_SENDER_FENCE
			FENCE(SENDER);
#endif
			if
			:: d_step { memory[ATTENTION] == ASLEEP; memory[ATTENTION] = WOKEN };
				socket++
			:: else
			fi
		:: else
		fi
	}
}

inline set_attention(attention)
{
	if
	:: LOAD(RECEIVER, ATTENTION) != attention -> store(RECEIVER, ATTENTION, attention, RELAXED)
	:: else
	fi;
#ifndef NO_SLEEPER_FENCE
	FENCE(RECEIVER)
#endif
}

active proctype receiver()
{
	byte taken;
	bool unfenced;

serve:	if
	:: set_attention(LOOKING);
#ifndef NO_SECOND_LOOK
		unfenced = true
#endif
	:: skip
	fi;
	taken = LOAD(RECEIVER, SENT);
	set_attention(ASLEEP);
	if
	:: LOAD(RECEIVER, SENT) != taken -> goto serve
	:: else
	fi;
	if
	:: socket > 0 -> socket--; goto serve
	:: unfenced && FENCE(SENDER) -> unfenced = false; goto serve
	:: timeout -> assert(taken == PACKETS)
	fi
}
