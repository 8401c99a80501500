/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The embedded device, uhca0, as the provider sees it. */
#ifndef UHCA_DEVICE_EMBEDDED_H
#define UHCA_DEVICE_EMBEDDED_H

#include <stdbool.h>

#include "kernel-abi/uhca-device.h"

#define UHCA_EMBEDDED_NAME "uhca0"

extern struct uhca_device_ops uhca_embedded_ops;

/* For the device, as it starts: chooses the send doorbell. */
void uhca_embedded_use_faults(bool on);

/*
 * Makes the device's files answer, through the trampoline if that is loaded. Called once, when the
 * provider is loaded; starts no thread and opens nothing.
 */
void uhca_embedded_attach(void);

/* Bytes of a memory region that the device is about to read or write. */
struct uhca_access {
	uint32_t qpn;
	uint32_t key;	/* the region's, also if the request named a window */
	uint32_t flags; /* what it needs of enum ibv_access_flags: 0 to read through an lkey */
	uint64_t address;
	uint64_t length;
};

/*
 * Has every access, a peer's too, put to `allows` first, under the device's lock. Called before the
 * device is first opened.
 */
void uhca_embedded_audit(bool (*allows)(const struct uhca_access *access));

#endif
