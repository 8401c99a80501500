/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Access to users' memory that fails instead of raising a signal. Nothing is pinned, so a
 * registered range may be unmapped, protected or truncated at any moment. Needs no lock.
 */
#ifndef UHCA_DEVICE_GUARD_GUARD_H
#define UHCA_DEVICE_GUARD_GUARD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

/*
 * Puts the guard's handlers for SIGSEGV and SIGBUS in front of any that the program has installed
 * since the last call. They pass on every fault that is not the device's.
 */
void guard_install(void);

/* As guard_install(), but only once that has been called. */
void guard_keep(void);

/* Calls `access`. False if that faulted, which ends it on the spot. */
bool guard_call(void (*access)(void *argument), void *argument);

/* Copies between ranges that do not overlap; the last byte lands last. False on a fault. */
bool guarded_copy(void *to, const void *from, size_t length);

#ifdef __x86_64__
/* The same for more than 64 bytes, by vectors whatever the length. */
bool guarded_copy_avx2(void *to, const void *from, size_t length);
#endif

/* For the handler: if guarded_copy() faulted, makes it return false, and says so. */
bool guarded_copy_recover(ucontext_t *context);

#endif
