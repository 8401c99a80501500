/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The version and build configuration, in the form that ident(1) finds in a binary. */
#ifndef UHCA_UTIL_CONFIG_H
#define UHCA_UTIL_CONFIG_H

extern const char uhca_config[];

#endif
