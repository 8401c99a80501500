// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "cli/finding.h"

#include <stdarg.h>
#include <stdio.h>

bool finding(enum verdict verdict, const char *subject, const char *format, ...)
{
	static const char *const words[] = {
		[VERDICT_OK] = "ok",
		[VERDICT_NOTE] = "note",
		[VERDICT_FAILED] = "FAILED",
	};
	va_list args;

	printf("%-6s %-14s ", words[verdict], subject);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	/* Several processes take turns at the output. */
	fflush(stdout);
	return verdict != VERDICT_FAILED;
}
