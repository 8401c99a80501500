/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Buffers and the data in them. */
#ifndef TESTS_LIB_MEMORY_H
#define TESTS_LIB_MEMORY_H

#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define PAGE ((size_t)sysconf(_SC_PAGESIZE))

/* Zeroed pages that the test owns, and may unmap or protect. */
uint8_t *map(size_t length);

/* A pattern depends on its seed and the offset, has no zero byte and does not repeat. */
void fill(void *buffer, size_t length, uint64_t seed);
#define assert_pattern(buffer, length, seed) AT(check_pattern(buffer, length, seed))
#define assert_zero(buffer, length) AT(check_zero(buffer, length))
void check_pattern(const void *buffer, size_t length, uint64_t seed);
void check_zero(const void *buffer, size_t length);

/* A seeded sequence of numbers below `bound`. */
uint32_t random_below(uint64_t *state, uint32_t bound);

#endif
