// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* floors MODE [BYTES]: what two CPUs of this machine can do with no device between them. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>
#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "bench/timing.h"

#define PROBE_MS 5
#define SAMPLE_MS 60
#define CHUNK (32UL << 10)
#define MAX_RING (4UL << 20)

/* Each counter has one writer, whose release pairs with the other side's acquire. */
static struct {
	_Alignas(2 * UHCA_CACHE_LINE) atomic_ulong sent;
	_Alignas(2 * UHCA_CACHE_LINE) atomic_ulong answered;
	_Alignas(4096) char ring[MAX_RING];
} * shared;

static size_t size = 8, ring_size;
static char *buffer;
static pid_t peer;
static int there[2], back[2];

static void bounce_line(void)
{
	static unsigned long round;

	atomic_store_explicit(&shared->sent, ++round, memory_order_release);
	while (atomic_load_explicit(&shared->answered, memory_order_acquire) != round)
		;
}

/* Nanoseconds for a store to reach a CPU that spins on it. */
static double line_latency(void)
{
	if (fork_pinned())
		return median_ns(bounce_line, 32, PROBE_MS) / 2;
	for (unsigned long round = 1;; round++) {
		while (atomic_load_explicit(&shared->sent, memory_order_acquire) != round)
			;
		atomic_store_explicit(&shared->answered, round, memory_order_release);
	}
}

static void copy(void *to, const void *from, size_t length)
{
#ifdef __x86_64__
	/* At this length the C library may choose vector moves, which are slower between cores. */
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(length) : : "memory");
#else
	memcpy(to, from, length);
#endif
}

/* Past the caches, which is quicker between cores that share none. */
static void stream(void *to, const void *from, size_t length)
{
#ifdef __x86_64__
	for (size_t i = 0; i < length / sizeof(__m128i); i++)
		_mm_stream_si128((__m128i *)to + i, ((const __m128i *)from)[i]);
	_mm_sfence();
#else
	copy(to, from, length);
#endif
}

static void (*copy_in)(void *to, const void *from, size_t length) = copy;

static void fill_chunk(void)
{
	static unsigned long head;

	while (head - atomic_load_explicit(&shared->answered, memory_order_acquire) == ring_size)
		;
	copy_in(shared->ring + (head & (ring_size - 1)), buffer + head % size, CHUNK);
	head += CHUNK;
	atomic_store_explicit(&shared->sent, head, memory_order_release);
}

/* GB/s from one buffer of `size` to another, both sides copying through a ring at once. */
static double ring_bandwidth(size_t capacity)
{
	pid_t child = fork_pinned();

	ring_size = capacity;
	size = align_up(size, CHUNK);
	buffer = map_memory(size, MAP_PRIVATE);
	if (child)
		return CHUNK / median_ns(fill_chunk, MAX_RING / CHUNK, SAMPLE_MS);
	for (unsigned long tail = 0;; tail += CHUNK) {
		while (atomic_load_explicit(&shared->sent, memory_order_acquire) == tail)
			;
		copy(buffer + tail % size, shared->ring + (tail & (ring_size - 1)), CHUNK);
		atomic_store_explicit(&shared->answered, tail + CHUNK, memory_order_release);
	}
}

static double small_ring(void)
{
	return ring_bandwidth(512UL << 10);
}

/* Some processors move data several times faster through a ring that outgrows a core's own cache.
 */
static double large_ring(void)
{
	return ring_bandwidth(MAX_RING);
}

static double streamed_ring(void)
{
	copy_in = stream;
	return ring_bandwidth(MAX_RING);
}

static void write_peer(void)
{
	struct iovec range = { buffer, size };

	require(process_vm_writev(peer, &range, 1, &range, 1, 0) == (ssize_t)size);
}

static void read_peer(void)
{
	struct iovec range = { buffer, size };

	require(process_vm_readv(peer, &range, 1, &range, 1, 0) == (ssize_t)size);
}

/* Nanoseconds for one call on a process that sleeps. */
static double call_latency(void (*call)(void))
{
	buffer = map_memory(size, MAP_PRIVATE);
	peer = fork_pinned();
	while (!peer)
		pause();
	return median_ns(call, 8, SAMPLE_MS);
}

static double writev_latency(void)
{
	return call_latency(write_peer);
}

static double readv_latency(void)
{
	return call_latency(read_peer);
}

static void bounce_byte(void)
{
	char byte = 0;

	require(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
}

/* Nanoseconds to wake a process that sleeps in read() on the other CPU. */
static double pipe_latency(void)
{
	char byte;

	require(!pipe(there) && !pipe(back));
	if (fork_pinned())
		return median_ns(bounce_byte, 1, SAMPLE_MS) / 2;
	for (;;)
		require(read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1);
}

/* Ticks in a nanosecond of the counter that perftest reads. */
static double tick_rate(void)
{
#if defined(__x86_64__)
	uint64_t start = monotonic_ns(), ticks = __builtin_ia32_rdtsc();

	usleep(SAMPLE_MS * 1000);
	ticks = __builtin_ia32_rdtsc() - ticks;
	return (double)ticks / (double)(monotonic_ns() - start);
#elif defined(__aarch64__)
	uint64_t hertz;

	__asm__("mrs %0, cntfrq_el0" : "=r"(hertz));
	return (double)hertz / NS_PER_SEC;
#else
	errx(1, "the cycle counter of this architecture is not known");
#endif
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "line", line_latency },     { "small-ring", small_ring },
		{ "large-ring", large_ring }, { "streamed-ring", streamed_ring },
		{ "writev", writev_latency }, { "readv", readv_latency },
		{ "pipe", pipe_latency },     { "ticks", tick_rate },
	};

	if (argc > 2)
		size = strtoul(argv[2], NULL, 0);
	if (argc < 2 || argc > 3 || !size)
		errx(2,
		     "usage: floors line|{small,large,streamed}-ring|writev|readv|pipe|ticks [BYTES]");
	shared = map_memory(sizeof(*shared), MAP_SHARED);
	return run_mode(modes, ARRAY_SIZE(modes), argv[1]);
}
