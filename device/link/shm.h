/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The link between processes of one host: rings in shared memory, and a socket to wake and mourn.
 */
#ifndef UHCA_DEVICE_LINK_SHM_H
#define UHCA_DEVICE_LINK_SHM_H

#include <sys/types.h>

#include "device/device.h"
#include "device/link/link.h"

extern const struct device_part shm_part;

/* Returns a sealed memfd for one link, or -1 with errno set. */
int shm_create_memory(void);

/* Makes a link and hands it to the transport. Takes over `socket_fd`. 0 or errno. */
int shm_link_open(int socket_fd, int memory_fd, bool caller, uint32_t route, pid_t peer_pid);

#endif
