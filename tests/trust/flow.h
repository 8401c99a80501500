/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A seeded stream of mixed RC operations in both directions of a connection, each of which is
 * verified: a send by its receiver, a write by reading it back, an atomic by the value that it
 * finds. Any wrong byte, length, order or completion fails the test. One thread at a time uses a
 * flow; the main thread opens and closes it.
 */
#ifndef TESTS_TRUST_FLOW_H
#define TESTS_TRUST_FLOW_H

#include "tests/lib/test.h"

#define FLOW_WINDOW_MAX 1000
#define FLOW_ENDLESS UINT32_MAX

struct flow_plan {
	uint32_t seed;	     /* the same at both ends */
	uint32_t operations; /* from this end */
	uint32_t window;     /* the most that are outstanding */
	bool srq;
	bool events; /* flow_rest() sleeps on a completion channel */
	bool impatient;
};

struct flow;

struct flow *flow_open(struct flow_plan plan);
void flow_close(struct flow *flow);
/* To be connected by the caller. */
struct endpoint *flow_endpoint(const struct flow *flow);

/* Posts and polls, and never waits. True if anything completed. */
bool flow_step(struct flow *flow);
/* For when a step has found nothing. */
void flow_rest(struct flow *flow);
/* The operations of both ends are complete, or the QP has failed and given back every request. */
bool flow_is_over(const struct flow *flow);
/* That of the first completion that was not a success. */
enum ibv_wc_status flow_status(const struct flow *flow);
/* Of this end's operations. */
uint32_t flow_verified(const struct flow *flow);

#endif
