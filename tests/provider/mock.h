/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A device that does nothing by itself: the test takes WQEs from its rings and writes the CQEs,
 * good or bad. It sits behind the real provider and the real libibverbs. One thread only.
 */
#ifndef TESTS_PROVIDER_MOCK_H
#define TESTS_PROVIDER_MOCK_H

#include <infiniband/verbs.h>

#include "kernel-abi/uhca-commands.h"
#include "kernel-abi/uhca-rings.h"

#define MOCK_MAX_WR 32768
#define MOCK_MAX_SGE 16
#define MOCK_MAX_INLINE 512

struct mock {
	/* Counts. */
	unsigned int objects;
	unsigned int commands;
	unsigned int rejections;
	unsigned int send_doorbells;
	unsigned int recv_doorbells;
	unsigned int progress_calls;

	/* For the test to set. Each holds for one command. */
	int next_error;
	struct uhca_stop_qp_resp next_stop;
};

extern struct mock mock;

/* An owned context. The mock issues the lowest free number, so numbers repeat at once. */
struct ibv_context *mock_open(void);

/* Makes the next queue that is created start at `position`. */
void mock_start_next_queue_at(struct ibv_context *context, uint32_t position);

/* The ring of a CQ or an SRQ, or a QP's send ring. */
struct uhca_ring *mock_ring(uint32_t handle);
struct uhca_ring *mock_recv_ring(struct ibv_qp *qp);

/* The oldest WQE not yet taken, which must exist. */
void *mock_take(struct uhca_ring *ring);

void mock_complete(struct ibv_cq *cq, struct uhca_cqe cqe);

static inline uint32_t ring_count(struct uhca_ring *ring)
{
	return ring->producer - ring->consumer;
}

#endif
