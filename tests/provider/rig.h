/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The four kinds of work queue behind one interface, on the mock device. All objects are owned. */
#ifndef TESTS_PROVIDER_RIG_H
#define TESTS_PROVIDER_RIG_H

#include "tests/lib/test.h"
#include "tests/provider/mock.h"

enum queue_kind {
	SEND_QUEUE,
	RECV_QUEUE,
	SHARED_QUEUE,
	XRC_QUEUE,
	QUEUE_KINDS,
};

#define for_each_kind(kind) for (enum queue_kind kind = 0; (kind) < QUEUE_KINDS; (kind)++)

struct rig {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	bool extended; /* poll by ibv_start_poll() */
};

struct queue {
	enum queue_kind kind;
	struct ibv_cq *cq;
	struct ibv_qp *qp;   /* NULL for XRC */
	struct ibv_srq *srq; /* or NULL */
};

struct rig rig_open(int cqe);
struct ibv_cq *rig_cq(const struct rig *rig, int cqe);
/* An RC QP, both of whose queues complete on `cq`. */
struct ibv_qp *rig_qp(const struct rig *rig, struct ibv_cq *cq, struct ibv_srq *srq,
		      uint32_t depth);
struct ibv_xrcd *rig_xrcd(const struct rig *rig);
/* Not owned, and NULL on failure. A basic SRQ if `xrcd` is NULL. */
struct ibv_srq *rig_try_srq(const struct rig *rig, struct ibv_xrcd *xrcd, uint32_t depth);
/* Completes on the rig's CQ. */
struct queue rig_queue(const struct rig *rig, enum queue_kind kind, uint32_t depth);

/* Posts one list of `count` signaled requests, with wr_ids from `first`. Returns how many fit. */
uint32_t queue_post(const struct queue *queue, uint64_t first, uint32_t count);
struct uhca_ring *queue_ring(const struct queue *queue);
/* Takes the oldest WQE, and returns the CQE that a good device would write for it. */
struct uhca_cqe queue_take(const struct queue *queue);
/* Takes and completes `count` requests. */
void queue_complete(const struct queue *queue, uint32_t count);

/* As ibv_poll_cq() on the rig's CQ, in the rig's style. After an error, `*error` is positive. */
int rig_poll(const struct rig *rig, int count, uint64_t *wr_ids, int *error);
/* The next `count` completions have the wr_ids from `first`. */
void rig_expect(const struct rig *rig, uint64_t first, uint32_t count);
void rig_expect_nothing(const struct rig *rig);

#endif
