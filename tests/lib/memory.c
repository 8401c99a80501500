// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tests/lib/test.h"

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

uint8_t *map(size_t length)
{
	void *pages = mmap(NULL, length, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	require(pages != MAP_FAILED, "mapping %zu bytes: %s", length, strerror(errno));
	own_mapping(pages, length);
	return pages;
}

static uint64_t scramble(uint64_t value)
{
	value *= GOLDEN_RATIO;
	value = (value ^ value >> 32) * GOLDEN_RATIO;
	return value ^ value >> 32;
}

static uint64_t pattern_word(uint64_t seed, size_t offset)
{
	return scramble((seed << 32) + offset + 1) | 0x0101010101010101;
}

void fill(void *buffer, size_t length, uint64_t seed)
{
	uint64_t word;
	size_t at;

	for (at = 0; at + sizeof(word) <= length; at += sizeof(word)) {
		word = pattern_word(seed, at);
		memcpy((char *)buffer + at, &word, sizeof(word));
	}
	word = pattern_word(seed, at);
	memcpy((char *)buffer + at, &word, length - at);
}

void check_pattern(const void *buffer, size_t length, uint64_t seed)
{
	uint64_t word, found;
	size_t at;

	for (at = 0; at + sizeof(word) <= length; at += sizeof(word)) {
		memcpy(&found, (const char *)buffer + at, sizeof(found));
		if (found != pattern_word(seed, at))
			break;
	}
	word = pattern_word(seed, at);
	require(!memcmp((const char *)buffer + at, &word, MIN(sizeof(word), length - at)),
		"%zu bytes differ from pattern %ju near offset %zu", length, (uintmax_t)seed, at);
}

void check_zero(const void *buffer, size_t length)
{
	for (size_t at = 0; at < length; at++)
		require(!((const char *)buffer)[at], "byte %zu of %zu was written", at, length);
}

uint32_t random_below(uint64_t *state, uint32_t bound)
{
	return scramble(++*state) % bound;
}
