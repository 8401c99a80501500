// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Wraps calls as I/O tracers such as Darshan do, finding each real function on first use. It
 * reports those that concern a file named "traced".
 */
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name)                     \
	static __typeof__(name) *real; \
	real = real ? real : (__typeof__(real))dlsym(RTLD_NEXT, #name)

static void report(const char *line)
{
	syscall(SYS_write, STDERR_FILENO, line, strlen(line));
}

int stat(const char *path, struct stat *status)
{
	REAL(stat);
	if (!strcmp(path, "traced"))
		report("tracer: stat\n");
	return real(path, status);
}

int open(const char *path, int flags, ...)
{
	va_list args;
	mode_t mode;

	REAL(open);
	va_start(args, flags);
	mode = flags & O_CREAT ? va_arg(args, mode_t) : 0;
	va_end(args);
	if (!strcmp(path, "traced"))
		report("tracer: open\n");
	return real(path, flags, mode);
}

ssize_t write(int fd, const void *data, size_t size)
{
	REAL(write);
	if (size == strlen("traced") && !memcmp(data, "traced", size))
		report("tracer: write\n");
	return real(fd, data, size);
}
