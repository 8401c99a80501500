// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* uhca env: prints the environment of `uhca run` as shell commands. */
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/options.h"
#include "cli/variables.h"

int command_env(int argc, char **argv)
{
	const char *extra = argv[options_apply(argc, argv)];

	if (extra)
		exit_with_usage_error("env takes no command, but got '%s'", extra);
	launch_prepare();
	variables_print();
	return EXIT_SUCCESS;
}
