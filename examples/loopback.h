/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* An RC QP that is connected to itself, so that one process can be both ends of an RDMA READ. */
#ifndef EXAMPLES_LOOPBACK_H
#define EXAMPLES_LOOPBACK_H

#include <infiniband/verbs.h>

struct loopback {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
};

/* Opens the named device, or the first if `name` is NULL. Exits with status 2 on failure. */
void loopback_open(struct loopback *loop, const char *name);
void loopback_close(struct loopback *loop);

/* Waits for the completion. Returns NULL on success, or else what went wrong. */
const char *loopback_read(struct loopback *loop, void *to, uint32_t lkey, const void *from,
			  uint32_t rkey, uint32_t length);

#endif
