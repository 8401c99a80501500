/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Listening ids, and the requests that the program has not read yet. */
#ifndef UHCA_DEVICE_CM_LISTENER_H
#define UHCA_DEVICE_CM_LISTENER_H

#include "device/cm/id.h"

int listener_start(struct cm_id *id, uint32_t backlog);
/* Hangs up on the callers. Does nothing to an id that does not listen. */
void listener_stop(struct cm_id *id);

/* A caller's request has come, and suits the listener. */
void listener_offer(struct cm_id *caller);
/* A caller has gone. It is freed, unless the program is yet to read of it or has. */
void listener_lose(struct cm_id *caller);
/* The program has read the request of `caller`, which is now an id like any other. */
void listener_hand_over(struct cm_id *caller);

#endif
