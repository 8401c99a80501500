/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The key file: the words "uhca-key", the format's version, and the key in hexadecimal. */
#ifndef UHCA_UTIL_KEY_H
#define UHCA_UTIL_KEY_H

#include <stdint.h>

#define UHCA_KEY_BYTES 32
#define UHCA_KEY_LABEL "uhca-key"
#define UHCA_KEY_VERSION "1"

/* Returns 0, or prints why not and returns errno. */
int uhca_key_read(const char *path, uint8_t key[UHCA_KEY_BYTES]);

#endif
