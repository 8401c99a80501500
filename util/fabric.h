/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The name of the fabric that this process is on. Processes on different fabrics never meet. */
#ifndef UHCA_UTIL_FABRIC_H
#define UHCA_UTIL_FABRIC_H

/* In bytes. The name is part of a Unix socket's address. */
#define UHCA_FABRIC_MAX 48

/* Reads UHCA_FABRIC; "default" if that is unset or blank. Returns 0, or prints why and EINVAL. */
int uhca_fabric_name(char name[UHCA_FABRIC_MAX + 1]);

#endif
