/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Changes to this process's environment, remembered so that `uhca env` can print them. */
#ifndef UHCA_CLI_VARIABLES_H
#define UHCA_CLI_VARIABLES_H

/* `name` outlives the call. These exit on failure. */
void variable_set(const char *name, const char *value);
/* Sets it to `path`, made absolute. */
void variable_set_path(const char *name, const char *path);
/* Adds `item` to a list separated by colons, unless it is there already. */
void variable_append(const char *name, const char *item);
void variable_prepend(const char *name, const char *item);

/* Prints an export command for each variable that was set. */
void variables_print(void);

#endif
