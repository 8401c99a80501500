/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The UHCA_* environment variables, read as users type them. */
#ifndef UHCA_UTIL_SETTING_H
#define UHCA_UTIL_SETTING_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Copies the variable's value, less the white space around it, to `value`. Returns its whole length
 * as snprintf() does: 0 if it is unset or blank, `size` or more if it did not fit.
 */
size_t uhca_setting(const char *name, char *value, size_t size);

/* False if the variable is unset, blank, or one of 0, no, off and false in any letter case. */
bool uhca_setting_is_on(const char *name);

#endif
