/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Claims blocks of QP numbers on this host, and sets up links with the holders of others. */
#ifndef UHCA_DEVICE_LINK_LOCAL_H
#define UHCA_DEVICE_LINK_LOCAL_H

#include "device/device.h"

extern const struct device_part local_part;

/* The block is held until the device stops. 0 or errno. */
int local_claim_block(uint32_t *block);

/* Returns a socket that holds a block at which nobody answers, or -1 with errno set. */
int local_reserve_block(uint32_t *block);

/*
 * Sets up a link for a route on this host, without waiting for the peer. Its packets for `qpn`, one
 * of our QPs or 0, take the same link, and so carry its acknowledgements. 0 or errno.
 */
int local_connect(uint32_t route, uint32_t qpn);

#endif
