// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "cli/variables.h"

#include <assert.h>
#include <err.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/text.h"
#include "util/util.h"

/* The names come from this program's tables, never from its input. */
static const char *changed[32];
static size_t changed_count;

void variable_set(const char *name, const char *value)
{
	if (setenv(name, value, 1))
		err(EXIT_CANNOT_PREPARE, "cannot set %s", name);
	for (size_t i = 0; i < changed_count; i++)
		if (!strcmp(changed[i], name))
			return;
	assert(changed_count < ARRAY_SIZE(changed));
	changed[changed_count++] = name;
}

static void set_joined(const char *name, const char *first, const char *separator,
		       const char *second)
{
	char *value = format_text("%s%s%s", first, *first && *second ? separator : "", second);

	variable_set(name, value);
	free(value);
}

void variable_set_path(const char *name, const char *path)
{
	char directory[PATH_MAX] = "";

	if (path[0] != '/' && !getcwd(directory, sizeof(directory)))
		err(EXIT_CANNOT_PREPARE, "cannot find the directory that holds %s", path);
	set_joined(name, directory, "/", path);
}

static const char *value_of(const char *name)
{
	const char *value = getenv(name);

	return value ? value : "";
}

/* `item`, or "" if the variable has it already. */
static const char *if_missing(const char *name, const char *item)
{
	char *list = format_text(":%s:", value_of(name));
	char *wanted = format_text(":%s:", item);
	bool present = strstr(list, wanted);

	free(wanted);
	free(list);
	return present ? "" : item;
}

void variable_append(const char *name, const char *item)
{
	set_joined(name, value_of(name), ":", if_missing(name, item));
}

void variable_prepend(const char *name, const char *item)
{
	set_joined(name, if_missing(name, item), ":", value_of(name));
}

void variables_print(void)
{
	for (size_t i = 0; i < changed_count; i++) {
		printf("export %s='", changed[i]);
		for (const char *c = value_of(changed[i]); *c; c++) {
			if (*c == '\'')
				fputs("'\\''", stdout);
			else
				putchar(*c);
		}
		puts("'");
	}
}
