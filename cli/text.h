/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#ifndef UHCA_CLI_TEXT_H
#define UHCA_CLI_TEXT_H

/* A formatted string, for the caller to free. Exits if memory runs out. */
char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

#endif
