// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A user's program, built with ASan. With an argument, it has a bug for ASan to find. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	char *volatile text = calloc(1, 1);

	for (struct ibv_device **device = devices; device && *device; device++) {
		struct ibv_context *context = ibv_open_device(*device);

		if (context && !ibv_destroy_comp_channel(ibv_create_comp_channel(context)) &&
		    !ibv_close_device(context))
			printf("used %s\n", (*device)->name);
	}
	if (devices)
		ibv_free_device_list(devices);
	/* Only ASan's own write() can see this overflow. */
	if (argc > 1 && write(STDOUT_FILENO, text, argc) < 0)
		return EXIT_FAILURE;
	free(text);
	return EXIT_SUCCESS;
}
