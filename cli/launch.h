/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The environment in which stock libibverbs finds uhca0. */
#ifndef UHCA_CLI_LAUNCH_H
#define UHCA_CLI_LAUNCH_H

/* Puts it into this process's environment. Doing so twice changes nothing. Exits on failure. */
void launch_prepare(void);

#endif
