/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Posting work, and waiting for completions and events. */
#ifndef TESTS_LIB_WORK_H
#define TESTS_LIB_WORK_H

#include "tests/lib/endpoint.h"

/* What a request carries unless the test says otherwise. */
#define LENGTH 64

struct work {
	enum ibv_wr_opcode opcode;
	uint64_t id;
	unsigned int flags;
	/* One SGE, `offset` bytes into `local`, unless `sges` is set. */
	const void *local;
	size_t offset;
	uint32_t length, lkey;
	struct ibv_sge *sges;
	int num_sge;
	uint64_t remote, remote_offset;
	uint32_t rkey, qkey;
	uint32_t imm; /* or the key to invalidate */
	uint64_t compare_add, swap;
};

/* A signaled send between the starts of the two endpoints' buffers, then the overrides. */
#define WORK(ep, ...)                                   \
	(&(struct work){ .opcode = IBV_WR_SEND,         \
			 .flags = IBV_SEND_SIGNALED,    \
			 .local = (ep)->buffer,         \
			 .length = LENGTH,              \
			 .lkey = (ep)->mr->lkey,        \
			 .num_sge = 1,                  \
			 .remote = (ep)->remote.buffer, \
			 .rkey = (ep)->remote.rkey,     \
			 .qkey = QKEY,                  \
			 __VA_ARGS__ })
#define WRITE .opcode = IBV_WR_RDMA_WRITE
#define WRITE_IMM .opcode = IBV_WR_RDMA_WRITE_WITH_IMM
#define READ .opcode = IBV_WR_RDMA_READ
#define FETCH_ADD .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8
#define CMP_SWAP .opcode = IBV_WR_ATOMIC_CMP_AND_SWP, .length = 8

/* These return the verb's result. Receives go to the endpoint's SRQ, if it has one. */
#define try_send(ep, ...) work_send(ep, WORK(ep, __VA_ARGS__))
#define try_recv(ep, ...) work_recv(ep, WORK(ep, __VA_ARGS__))
#define post_send(...) assert_ok(try_send(__VA_ARGS__))
#define post_recv(...) assert_ok(try_recv(__VA_ARGS__))
/* Posts to the send queue, and waits for that request's completion. */
#define complete(ep, status, ...) AT(work_complete(ep, WORK(ep, __VA_ARGS__), status))
#define perform(ep, ...) complete(ep, IBV_WC_SUCCESS, __VA_ARGS__)

int work_send(struct endpoint *ep, const struct work *work);
int work_recv(struct endpoint *ep, const struct work *work);
struct ibv_wc work_complete(struct endpoint *ep, const struct work *work,
			    enum ibv_wc_status status);
struct ibv_sge sge_of(const struct ibv_mr *mr, size_t offset, uint32_t length);

/* Sends a pattern from one endpoint of this process to another, and checks all of it. */
#define assert_delivers(from, to) AT(check_delivery(from, to))
void check_delivery(struct endpoint *from, struct endpoint *to);

#define next_wc(cq) AT(wait_wc(cq))
#define expect_wc(cq, id, status) AT(check_wc(cq, id, status))
#define expect_sent(ep, id) expect_wc((ep)->send_cq, id, IBV_WC_SUCCESS)
#define expect_received(ep, id) expect_wc((ep)->recv_cq, id, IBV_WC_SUCCESS)
#define expect_no_wc(cq) AT(check_no_wc(cq))
struct ibv_wc wait_wc(struct ibv_cq *cq);
struct ibv_wc check_wc(struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status);
void check_no_wc(struct ibv_cq *cq);

/* The next async event of context(), acknowledged. `object` is its QP, CQ or SRQ. */
#define next_event() AT(wait_event())
#define expect_event(type, object) AT(check_event(type, object))
#define expect_no_event() (settle(), assert_false(readable(context()->async_fd)))
struct ibv_async_event wait_event(void);
void check_event(enum ibv_event_type type, const void *object);
bool readable(int fd);

#endif
