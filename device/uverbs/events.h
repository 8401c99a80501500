/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An event file, which the application reads one event at a time. Raising an event never blocks,
 * however many are unread.
 */
#ifndef UHCA_DEVICE_UVERBS_EVENTS_H
#define UHCA_DEVICE_UVERBS_EVENTS_H

#include <rdma/ib_user_verbs.h>

#include "device/loop.h"

/* A completion event is the first 8 bytes of this. */
typedef struct ib_uverbs_async_event_desc event_t;

struct event_file {
	struct watch writer;
	int reader; /* the application's, which closes it */
	size_t event_size;
	/* Called when it has. */
	void (*abandoned)(struct event_file *file);

	/* Events from `first` to `end` did not fit in the socket. */
	event_t *backlog;
	size_t first, end, capacity;
};

/* `abandoned` is optional. 0 or errno. */
int event_file_open(struct event_file *file, size_t event_size,
		    void (*abandoned)(struct event_file *file));
void event_file_close(struct event_file *file);

/* Safe on the data path. False if the event was lost for want of memory. */
bool event_file_post(struct event_file *file, event_t event);

/*
 * Takes back an object's unread events, as libibverbs would follow their pointer to freed memory.
 * Returns how many there were.
 */
uint32_t event_file_withdraw(struct event_file *file, uint64_t user_handle);

#endif
