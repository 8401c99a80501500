// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * mpi-suite LARGEST: point-to-point, strided, collective and one-sided transfers of up to LARGEST
 * bytes, with every byte checked. Each takes fresh buffers, which tries the registration caches.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/util.h"

#define WORLD MPI_COMM_WORLD
#define RING_ROUNDS 1000
#define BURST 256
#define INCREMENTS 50

static int rank, ranks, left, right;

static void require(bool holds, const char *what, size_t where)
{
	if (holds)
		return;
	fprintf(stderr, "rank %d: %s is wrong at %zu\n", rank, what, where);
	MPI_Abort(WORLD, 1);
}

static uint8_t byte_at(size_t offset, size_t seed)
{
	return (offset + seed * 7919) * 2654435761U >> 13 | 1;
}

static uint8_t *zeroes(size_t size)
{
	uint8_t *buffer = calloc(size + 1, 1);

	require(buffer, "the allocation", size);
	return buffer;
}

static uint8_t *fill(uint8_t *buffer, size_t size, size_t seed)
{
	for (size_t i = 0; i < size; i++)
		buffer[i] = byte_at(i, seed);
	return buffer;
}

static void check(const uint8_t *buffer, size_t size, size_t seed, const char *what)
{
	size_t i = 0;

	while (i < size && buffer[i] == byte_at(i, seed))
		i++;
	require(i == size, what, i);
}

static void point_to_point(int size)
{
	uint8_t *out = fill(zeroes(size), size, size + rank), *in = zeroes(size);
	MPI_Status status;
	int count;

	MPI_Sendrecv(out, size, MPI_BYTE, right, 0, in, size + 1, MPI_BYTE, left, 0, WORLD,
		     &status);
	MPI_Get_count(&status, MPI_BYTE, &count);
	require(count == size && !in[size], "the length", size);
	check(in, size, size + left, "a message");
	free(out);
	free(in);
}

/* Sends every other block, and receives them into the blocks between. */
static void strided(int size)
{
	int block = size < 4096 ? 1 : 1000, blocks = size / block / 2;
	uint8_t *out = fill(zeroes(size), size, rank), *in = zeroes(size + block);
	MPI_Datatype type;

	MPI_Type_vector(blocks, block, 2 * block, MPI_BYTE, &type);
	MPI_Type_commit(&type);
	MPI_Sendrecv(out, 1, type, right, 0, in + block, 1, type, left, 0, WORLD,
		     MPI_STATUS_IGNORE);
	for (int i = 0; i < 2 * block * blocks; i++)
		require(in[i] == (i / block % 2 ? byte_at(i - block, left) : 0), "a vector", i);
	MPI_Type_free(&type);
	free(out);
	free(in);
}

static void collectives(int size)
{
	int share = size / ranks, words = size / (int)sizeof(int);
	uint8_t *out = zeroes(size), *in = zeroes(size);
	int *numbers = (int *)out, *sums = (int *)in;

	if (rank == 1)
		fill(in, size, size);
	MPI_Bcast(in, size, MPI_BYTE, 1, WORLD);
	check(in, size, size, "a broadcast");

	for (size_t to = 0; to < (size_t)ranks; to++)
		fill(out + to * share, share, (size_t)rank * ranks + to);
	MPI_Alltoall(out, share, MPI_BYTE, in, share, MPI_BYTE, WORLD);
	for (size_t from = 0; from < (size_t)ranks; from++)
		check(in + from * share, share, from * ranks + rank, "an all-to-all");

	for (int i = 0; i < words; i++)
		numbers[i] = i + rank;
	MPI_Allreduce(numbers, sums, words, MPI_INT, MPI_SUM, WORLD);
	for (int i = 0; i < words; i++)
		require(sums[i] == ranks * i + ranks * (ranks - 1) / 2, "a sum", i);
	free(out);
	free(in);
}

static void one_sided(int size)
{
	uint8_t *exposed = zeroes(size), *local = fill(zeroes(size), size, rank);
	MPI_Win window;

	MPI_Win_create(exposed, size + 1, 1, MPI_INFO_NULL, WORLD, &window);
	MPI_Win_fence(0, window);
	MPI_Put(local, size, MPI_BYTE, right, 0, size, MPI_BYTE, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	check(exposed, size, left, "a put");
	MPI_Barrier(WORLD);

	MPI_Win_lock(MPI_LOCK_SHARED, left, 0, window);
	MPI_Get(local, size, MPI_BYTE, left, 0, size, MPI_BYTE, window);
	MPI_Win_unlock(left, window);
	check(local, size, (left + ranks - 1) % ranks, "a get");
	MPI_Win_free(&window);
	free(exposed);
	free(local);
}

/* Each ticket from rank 0's counter is drawn once. */
static void atomics(void)
{
	int64_t *counter = (int64_t *)zeroes(sizeof(*counter));
	int64_t one = 1, ticket, sum = 0, all = (int64_t)ranks * INCREMENTS;
	MPI_Win window;

	MPI_Win_create(counter, sizeof(*counter), 1, MPI_INFO_NULL, WORLD, &window);
	MPI_Win_lock_all(0, window);
	for (int i = 0; i < INCREMENTS; i++) {
		MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, 0, MPI_SUM, window);
		MPI_Win_flush(0, window);
		sum += ticket;
	}
	MPI_Win_unlock_all(window);
	MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT64_T, MPI_SUM, WORLD);
	require(sum == all * (all - 1) / 2, "the sum of the tickets", 0);
	MPI_Win_free(&window);
	free(counter);
}

/* Messages that nobody waits for yet keep their order. */
static void burst(void)
{
	MPI_Request requests[BURST];
	int numbers[BURST], number;

	for (int i = 0; i < BURST; i++) {
		numbers[i] = i;
		MPI_Isend(&numbers[i], 1, MPI_INT, right, 0, WORLD, &requests[i]);
	}
	MPI_Barrier(WORLD);
	for (int i = 0; i < BURST; i++) {
		MPI_Recv(&number, 1, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
		require(number == i, "the order", i);
	}
	MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
}

/* Every hop needs the next rank to run, which crawls if the waiting ones keep the cores. */
static void token_ring(void)
{
	int token = 0;

	for (int i = 0; i < RING_ROUNDS; i++) {
		if (rank)
			MPI_Recv(&token, 1, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
		require(token++ == i * ranks + rank, "the token", i);
		MPI_Send(&token, 1, MPI_INT, right, 0, WORLD);
		if (!rank)
			MPI_Recv(&token, 1, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
	}
}

static void report(const char *part, double start)
{
	MPI_Barrier(WORLD);
	if (!rank)
		printf("%s: passed in %.3f s\n", part, MPI_Wtime() - start);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
		void (*run_with)(int size);
	} parts[] = {
		{ "point-to-point", .run_with = point_to_point },
		{ "strided", .run_with = strided },
		{ "collectives", .run_with = collectives },
		{ "one-sided", .run_with = one_sided },
		{ "atomics", atomics },
		{ "burst", burst },
		{ "token ring", token_ring },
	};
	long largest = argc == 2 ? strtol(argv[1], NULL, 0) : 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	require(ranks > 1 && largest > 0 && largest < INT32_MAX / 2, "the usage", 0);
	left = (rank + ranks - 1) % ranks;
	right = (rank + 1) % ranks;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		double start = MPI_Wtime();

		if (parts[i].run)
			parts[i].run();
		for (long size = 0; parts[i].run_with && size < largest; size = 4 * size + 1)
			parts[i].run_with((int)size);
		if (parts[i].run_with)
			parts[i].run_with((int)largest);
		report(parts[i].name, start);
	}
	return MPI_Finalize();
}
