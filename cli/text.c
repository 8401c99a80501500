// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "cli/text.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>

#include "cli/commands.h"

char *format_text(const char *format, ...)
{
	va_list args;
	char *text;
	int length;

	va_start(args, format);
	length = vasprintf(&text, format, args);
	va_end(args);
	if (length < 0)
		err(EXIT_CANNOT_PREPARE, NULL);
	return text;
}
