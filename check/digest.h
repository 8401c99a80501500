/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A fingerprint of a send buffer, to tell whether it has changed. Needs no lock. */
#ifndef UHCA_CHECK_DIGEST_H
#define UHCA_CHECK_DIGEST_H

#include <stdbool.h>
#include <stdint.h>

/* Of longer buffers, this many bytes are read: in even steps, from the first to the last. */
#define DIGEST_BYTES 4096

/* Adds the bytes to `digest`. False if `address` is 0 or they cannot be read. */
bool digest_add(uint64_t *digest, uint64_t address, uint32_t length);

#endif
