/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The kernel's Soft-RoCE, presented to the provider as one more device. Commands go to the kernel
 * with their driver parts exchanged; the doorbells copy the provider's WQEs into the kernel's
 * rings, and progress() copies the kernel's CQEs out. The kernel carries the provider's tokens as
 * wr_ids.
 */
#ifndef UHCA_PROVIDER_RXE_H
#define UHCA_PROVIDER_RXE_H

#include <stdbool.h>

#include "kernel-abi/uhca-device.h"

#define UHCA_RXE_NAME_PREFIX "rxe"

extern const struct uhca_device_ops uhca_rxe_ops;

/* Whether to take the Soft-RoCE device `name`. Call it only while libibverbs matches devices. */
bool uhca_rxe_claim(const char *name);

#endif
