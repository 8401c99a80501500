/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The options of `uhca run` and `uhca env`. Each does no more than set a UHCA_* variable. */
#ifndef UHCA_CLI_OPTIONS_H
#define UHCA_CLI_OPTIONS_H

/*
 * Sets the variable of each option given, then validates all of them, inherited ones too. Returns
 * the index of the first argument that is no option. Exits on an error.
 */
int options_apply(int argc, char **argv);

void options_print_help(void);

#endif
