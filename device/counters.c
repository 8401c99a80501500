// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/counters.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "util/log.h"
#include "util/setting.h"

_Atomic uint64_t counters[COUNTERS];

const char *const counter_names[COUNTERS] = {
	[COUNT_TX_MESSAGES] = "tx_messages",
	[COUNT_TX_BYTES] = "tx_bytes",
	[COUNT_RX_MESSAGES] = "rx_messages",
	[COUNT_RX_BYTES] = "rx_bytes",
	[COUNT_DIRECT_MESSAGES] = "direct_messages",
	[COUNT_RETRIES] = "retries",
	[COUNT_RNR_RETRIES] = "rnr_retries",
	[COUNT_DROPPED_PACKETS] = "dropped_packets",
	[COUNT_ERROR_COMPLETIONS] = "error_completions",
	[COUNT_REJECTED_COMPLETIONS] = "rejected_completions",
	[COUNT_WAKEUPS] = "wakeups",
};

void counters_reset(void)
{
	for (int i = 0; i < COUNTERS; i++)
		atomic_store_explicit(&counters[i], 0, memory_order_relaxed);
}

void counters_write(void)
{
	char path[PATH_MAX + 1];
	char line[(COUNTERS + 1) * 64];
	int length;
	int fd;

	if (!uhca_setting("UHCA_COUNTERS", path, sizeof(path)))
		return;
	length = sprintf(line, "{\"pid\":%d", getpid());
	for (int i = 0; i < COUNTERS; i++)
		length += sprintf(line + length, ",\"%s\":%" PRIu64, counter_names[i],
				  atomic_load_explicit(&counters[i], memory_order_relaxed));
	length += sprintf(line + length, "}\n");

	/* One write, so that the lines of a job's processes do not mix. */
	fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
	if (fd < 0 || write(fd, line, length) != length)
		uhca_error("cannot write the counters to %s (UHCA_COUNTERS): %m", path);
	if (fd >= 0)
		close(fd);
}
