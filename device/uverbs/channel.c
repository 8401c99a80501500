// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/uverbs/channel.h"

#include <errno.h>
#include <stdlib.h>

#include "device/uverbs/events.h"
#include "util/log.h"

struct channel {
	LIST_ENTRY(channel) entry;
	struct event_file file;
	uint32_t cqs;
};

static struct {
	/* Newest first, since an old one's descriptor may be closed and reused before we hear. */
	LIST_HEAD(, channel) all;
	bool running;
} channels;

static void destroy(struct channel *channel)
{
	event_file_close(&channel->file);
	LIST_REMOVE(channel, entry);
	free(channel);
}

static void destroy_if_unused(struct event_file *file)
{
	struct channel *channel = container_of(file, struct channel, file);

	if (!channel->cqs && !file->writer.id)
		destroy(channel);
}

int channel_create(int *fd)
{
	struct channel *channel = calloc(1, sizeof(*channel));
	int cancel_state = device_enter();
	int error = channels.running ? ENOMEM : EIO;

	if (channel && channels.running)
		error = event_file_open(&channel->file, sizeof(struct ib_uverbs_comp_event_desc),
					destroy_if_unused);
	if (error) {
		free(channel);
	} else {
		LIST_INSERT_HEAD(&channels.all, channel, entry);
		*fd = channel->file.reader;
	}
	device_leave(cancel_state);
	return error;
}

int channel_attach(struct cq *cq, int fd)
{
	LIST_FOREACH(cq->channel, &channels.all, entry) {
		if (cq->channel->file.reader == fd && cq->channel->file.writer.id) {
			cq->channel->cqs++;
			return 0;
		}
	}
	return uhca_refuse(EBADF, "CQ: descriptor %d is no completion channel", fd);
}

uint32_t channel_detach(struct cq *cq)
{
	struct channel *channel = cq->channel;
	uint32_t read = cq->channel_events;

	if (!channel)
		return 0;
	if (read)
		read -= event_file_withdraw(&channel->file, cq->object.user_handle);
	channel->cqs--;
	destroy_if_unused(&channel->file);
	cq->channel = NULL;
	return read;
}

void channel_notify(struct cq *cq)
{
	if (cq->channel)
		cq->channel_events += event_file_post(
			&cq->channel->file, (event_t){ .element = cq->object.user_handle });
}

static int start(void)
{
	channels.running = true;
	return 0;
}

static void stop(void)
{
	struct channel *channel, *next;

	for (channel = LIST_FIRST(&channels.all); channel; channel = next) {
		next = LIST_NEXT(channel, entry);
		destroy(channel);
	}
}

const struct device_part channel_part = { start, stop, &channels, sizeof(channels) };
