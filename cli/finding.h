/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The lines that `uhca doctor` prints. */
#ifndef UHCA_CLI_FINDING_H
#define UHCA_CLI_FINDING_H

#include <stdbool.h>

enum verdict {
	VERDICT_OK,
	VERDICT_NOTE, /* uhca works, with less than it could have */
	VERDICT_FAILED,
};

/* Returns false for VERDICT_FAILED. */
bool finding(enum verdict verdict, const char *subject, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#endif
