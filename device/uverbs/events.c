// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/uverbs/events.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/log.h"

/* The socket is kept small, so that all it holds fits on the stack when events are withdrawn. */
#define SOCKET_BYTES (16 * 1024)
#define SOCKET_EVENTS_MAX 256

static void send_backlog(struct event_file *file)
{
	while (file->first < file->end &&
	       !send_now(file->writer.fd, &file->backlog[file->first], file->event_size))
		file->first++;
	if (file->first < file->end)
		return;
	file->first = file->end = 0;
	watch_change(&file->writer, 0);
}

static void writer_ready(struct watch *watch, uint32_t events)
{
	struct event_file *file = container_of(watch, struct event_file, writer);

	if (!(events & (EPOLLHUP | EPOLLERR))) {
		send_backlog(file);
		return;
	}
	event_file_close(file);
	if (file->abandoned)
		file->abandoned(file);
}

/* Not a pipe: a socket can be read without waiting, whatever mode the application has set. */
int event_file_open(struct event_file *file, size_t event_size,
		    void (*abandoned)(struct event_file *file))
{
	int fds[2];
	int error;

	*file = (struct event_file){ .event_size = event_size, .abandoned = abandoned };
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds))
		return errno;
	setsockopt(fds[1], SOL_SOCKET, SO_SNDBUF, &(int){ SOCKET_BYTES }, sizeof(int));
	file->reader = fds[0];
	error = watch_open(&file->writer, fds[1], 0, writer_ready);
	if (error)
		close(fds[0]);
	return error;
}

void event_file_close(struct event_file *file)
{
	watch_close(&file->writer);
	free(file->backlog);
	file->backlog = NULL;
	file->first = file->end = file->capacity = 0;
}

/* Makes room for `before` events in front of the backlog and one behind it. */
static bool make_room(struct event_file *file, size_t before)
{
	size_t count = file->end - file->first;
	size_t capacity = before + 2 * count + 16;
	event_t *backlog;

	if (file->backlog && file->first >= before && file->end < file->capacity)
		return true;
	backlog = calloc(capacity, sizeof(*backlog));
	if (!backlog) {
		uhca_error("out of memory: events are lost; read them sooner");
		return false;
	}
	if (file->backlog)
		memcpy(backlog + before, file->backlog + file->first, count * sizeof(*backlog));
	free(file->backlog);
	file->backlog = backlog;
	file->first = before;
	file->end = before + count;
	file->capacity = capacity;
	return true;
}

bool event_file_post(struct event_file *file, event_t event)
{
	bool was_empty = file->first == file->end;

	if (!file->writer.id)
		return false;
	if (was_empty && !send_now(file->writer.fd, &event, file->event_size))
		return true;
	if (!make_room(file, 0))
		return false;
	file->backlog[file->end++] = event;
	if (was_empty)
		watch_change(&file->writer, EPOLLOUT);
	return true;
}

static size_t remove_events(event_t *events, size_t count, uint64_t user_handle)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		if (events[i].element != user_handle)
			events[kept++] = events[i];
	return kept;
}

uint32_t event_file_withdraw(struct event_file *file, uint64_t user_handle)
{
	event_t unread[SOCKET_EVENTS_MAX];
	size_t before, kept, count = 0;

	if (!file->writer.id)
		return 0;
	while (count < ARRAY_SIZE(unread) &&
	       recv(file->reader, &unread[count], file->event_size, MSG_DONTWAIT) > 0)
		count++;
	before = count + file->end - file->first;
	kept = remove_events(unread, count, user_handle);
	if (file->backlog)
		file->end = file->first + remove_events(file->backlog + file->first,
							file->end - file->first, user_handle);
	before -= kept + file->end - file->first;

	if (kept && make_room(file, kept)) {
		file->first -= kept;
		memcpy(file->backlog + file->first, unread, kept * sizeof(*unread));
	}
	watch_change(&file->writer, EPOLLOUT);
	send_backlog(file);
	return before;
}
