// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "check/report.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/log.h"
#include "util/tally.h"

/* Of each severity, in a process. */
#define MAX_REPORTS 100

static const char *const severity_names[] = {
	[REPORT_NOTE] = "note",
	[REPORT_WARNING] = "warning",
	[REPORT_ERROR] = "error",
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_ulong counts[REPORT_ERROR + 1];
static struct tally tally;

static void start_child(void)
{
	pthread_mutex_init(&mutex, NULL);
	for (int i = 0; i <= REPORT_ERROR; i++)
		counts[i] = 0;
}

/* glibc lets a handler call exit(): the other handlers still run, and the last status counts. */
static void fail_if_reported(int status, void *unused)
{
	if (!(status & 0xff) && counts[REPORT_ERROR])
		exit(UHCA_CHECK_EXIT_STATUS);
}

void reports_start(void)
{
	tally_from_environment(&tally);
	pthread_atfork(NULL, NULL, start_child);
	on_exit(fail_if_reported, NULL);
}

static void compose(FILE *out, enum severity severity, const struct trace *traces,
		    const char *format, va_list args)
{
	fprintf(out, "uhca[%d]: %s: ", getpid(), severity_names[severity]);
	vfprintf(out, format, args);
	fputc('\n', out);
	for (; traces && traces->heading; traces++) {
		fprintf(out, "  %s\n", traces->heading);
		if (traces->stack && traces->stack->depth)
			stack_print(out, traces->stack);
		else if (traces->stack)
			fputs("    (not recorded: requests came too fast to take every stack)\n",
			      out);
	}
}

/* In one piece, so that the reports of several processes do not mix. */
static void print(enum severity severity, const struct trace *traces, const char *format,
		  va_list args)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out) {
		uhca_error("%s: no memory to say more", severity_names[severity]);
		return;
	}
	pthread_mutex_lock(&mutex);
	compose(out, severity, traces, format, args);
	pthread_mutex_unlock(&mutex);
	if (!fclose(out))
		dprintf(STDERR_FILENO, "%s", text);
	free(text);
}

void check_report(enum severity severity, const struct trace *traces, const char *format, ...)
{
	unsigned long earlier = counts[severity]++;
	int saved_errno = errno, cancellation;
	va_list args;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
	if (severity == REPORT_ERROR && !earlier)
		tally_send(&tally);
	va_start(args, format);
	if (earlier < MAX_REPORTS)
		print(severity, traces, format, args);
	else if (earlier == MAX_REPORTS)
		uhca_error("more than %d %ss; the rest are not shown", MAX_REPORTS,
			   severity_names[severity]);
	va_end(args);
	pthread_setcancelstate(cancellation, NULL);
	errno = saved_errno;
}
