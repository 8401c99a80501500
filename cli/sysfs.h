/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The tree that libibverbs reads in place of /sys. */
#ifndef UHCA_CLI_SYSFS_H
#define UHCA_CLI_SYSFS_H

/*
 * The path of a tree with uhca0 and the host's own RDMA devices, for the caller to free. On a host
 * with none, that is `installed`, and nothing is written.
 */
char *sysfs_tree(const char *installed);

#endif
