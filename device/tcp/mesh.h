/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Links with processes on other hosts: one for each pair, whichever of the two dials. */
#ifndef UHCA_DEVICE_TCP_MESH_H
#define UHCA_DEVICE_TCP_MESH_H

#include <stdint.h>

#include "device/device.h"

extern const struct device_part mesh_part;

/* Listens on a block's port until the device stops. 0, or errno: EADDRINUSE if it is held. */
int mesh_claim_block(uint32_t block);

/* Sets up a link for a route to another host, without waiting for it. 0 or errno. */
int mesh_connect(uint32_t route);

/*
 * Before the device stops or the process exits: gives the service thread up to a second to deliver
 * acks and unreliable messages that are held back. Called without the lock, and takes none.
 */
void mesh_linger(void);

#endif
