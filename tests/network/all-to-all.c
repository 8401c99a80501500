// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* An MPI program: every rank sends every other a short and a long block, and checks each word. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define LONG_BLOCK (16 * 1024)

static int word(int from, int to, int index)
{
	return (from * 256 + to) * LONG_BLOCK + index;
}

int main(int argc, char **argv)
{
	int rank, ranks, on_this_host;
	int *sent, *received;
	MPI_Comm host;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
	MPI_Comm_size(host, &on_this_host);
	sent = calloc(2L * ranks, LONG_BLOCK * sizeof(int));
	if (!sent)
		MPI_Abort(MPI_COMM_WORLD, 1);
	received = sent + ranks * LONG_BLOCK;

	for (int block = 1; block <= LONG_BLOCK; block *= 128) {
		for (int i = 0; i < ranks * block; i++)
			sent[i] = word(rank, i / block, i % block);
		MPI_Alltoall(sent, block, MPI_INT, received, block, MPI_INT, MPI_COMM_WORLD);
		for (int i = 0; i < ranks * block; i++)
			if (received[i] != word(i / block, rank, i % block))
				MPI_Abort(MPI_COMM_WORLD, 2);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	if (!rank)
		printf("verified on %d hosts\n", ranks / on_this_host);
	free(sent);
	return MPI_Finalize();
}
