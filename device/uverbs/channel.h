/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Completion channels. libibverbs destroys one by closing its file, without a command. */
#ifndef UHCA_DEVICE_UVERBS_CHANNEL_H
#define UHCA_DEVICE_UVERBS_CHANNEL_H

#include "device/objects.h"

extern const struct device_part channel_part;

/* Takes the device lock. 0 or errno. */
int channel_create(int *fd);

/* Sets cq->channel. 0, or EBADF if `fd` is no channel. */
int channel_attach(struct cq *cq, int fd);
/* Returns how many of the CQ's events the application has read. */
uint32_t channel_detach(struct cq *cq);

void channel_notify(struct cq *cq);

#endif
