/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Proves knowledge of the key. libsodium is loaded only by a process that joins a network. */
#ifndef UHCA_DEVICE_TCP_PROOF_H
#define UHCA_DEVICE_TCP_PROOF_H

#include <stdbool.h>

#include "device/tcp/wire.h"

/* Before the others. Returns 0, or prints why not and returns errno. */
int proof_load(void);

void proof_random(void *bytes, size_t size);

/* The token of `step`, which is in `handshake`, authenticates all that comes before it. */
void proof_sign(const struct wire_handshake *handshake, struct wire_step *step);
bool proof_holds(const struct wire_handshake *handshake, const struct wire_step *step);

#endif
