// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * An allocator that looks at files while it starts, as jemalloc does. A real one would deadlock if
 * that led back into it; this one aborts.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

static void start(void)
{
	static const char message[] = "allocator: started\n";
	static atomic_bool starting, started;
	struct stat status;
	int fd;

	if (started)
		return;
	if (atomic_exchange(&starting, true) || stat("/", &status) || !S_ISDIR(status.st_mode))
		abort();
	fd = open("/dev/null", O_RDONLY);
	if (fd < 0 || close(fd) || write(STDERR_FILENO, message, sizeof(message) - 1) < 0)
		abort();
	started = true;
}

void *malloc(size_t size)
{
	start();
	return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	start();
	return __libc_calloc(count, size);
}
