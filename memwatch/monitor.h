/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The process's one userfaultfd, the mappings that it has claimed, and the thread that reads it.
 * All sets share them, since a mapping can have only one claimant.
 *
 * An unchanged page is one that has raised no event and is still claimed. Replacing a mapping ends
 * its claim even where no event is raised, and the ledger is told before the address is claimed
 * again.
 */
#ifndef UHCA_MEMWATCH_MONITOR_H
#define UHCA_MEMWATCH_MONITOR_H

#include "memwatch/ledger.h"

/* Each set joins, and gets this process's epoch. The last to leave ends the thread and claims. */
int monitor_join(struct uhca_memwatch *set);
void monitor_leave(void);
/* True in a child of the process that made the set. The rest must then not be called for it. */
bool monitor_is_inherited(const struct uhca_memwatch *set);

/* 0, or why the pages cannot be watched. */
int monitor_claim(struct range pages, unsigned int flags);

/* With `in_use`, the caller knows that the pages are mapped, which can save system calls. */
enum uhca_watch_state monitor_query(struct uhca_watch *watch, struct range pages, bool in_use);

#endif
