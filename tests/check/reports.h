/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Running part of a test under --check, and looking at what it reports. */
#ifndef TESTS_CHECK_REPORTS_H
#define TESTS_CHECK_REPORTS_H

#include "tests/memwatch/replace.h"

/*
 * Runs `body` in a process of its own, which must exit with `status`, and returns its standard
 * error. The caller has not used verbs.
 */
#define checked(body, status) AT(run_checked(body, status))
const char *run_checked(void (*body)(void), int status);

#define CLEAN 0
#define CONVICTED 86

/* The parts appear in this order. */
#define assert_says(output, ...) AT(check_parts(output, (const char *[]){ __VA_ARGS__, NULL }))
#define assert_times(output, part, times) AT(check_times(output, part, times))
#define assert_no_report(output) \
	(assert_times(output, ": error: ", 0), assert_times(output, ": warning: ", 0))
void check_parts(const char *output, const char *const *parts);
void check_times(const char *output, const char *part, int times);

#endif
