// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "util/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "util/setting.h"

static void print_line(const char *format, va_list args)
{
	int saved_errno = errno;
	char text[1024];

	vsnprintf(text, sizeof(text), format, args);
	/* Not stderr's FILE: its lock may belong to a thread that waits for one of ours. */
	dprintf(STDERR_FILENO, "uhca[%d]: %s\n", getpid(), text);
	errno = saved_errno;
}

void uhca_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_line(format, args);
	va_end(args);
}

void uhca_explain(const char *format, ...)
{
	va_list args;

	if (!uhca_setting_is_on("UHCA_VERBOSE") && !uhca_setting_is_on("UHCA_CHECK"))
		return;
	va_start(args, format);
	print_line(format, args);
	va_end(args);
}
