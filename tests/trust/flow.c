// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tests/trust/flow.h"

#include <sched.h>

/* Payloads go round the slots of an area. The first slot is large, and the next few are medium. */
#define SLOTS 1024
#define LARGE (160 * KIB)
#define MEDIUM (6 * KIB)
#define MEDIUM_SLOTS 15
#define SMALL 192
#define AREA_BYTES (LARGE + MEDIUM_SLOTS * MEDIUM + (SLOTS - 1 - MEDIUM_SLOTS) * SMALL)
#define MAX_INLINE 64

#define RECEIVE_ID (1ULL << 32)
#define FAREWELL UINT32_MAX

enum area {
	OUTBOX,
	INBOX,
	SOURCE,
	TARGET,
	READ_BACK,
	AREAS
};

/* After the areas: what each atomic found, and the word that the other end's atomics count in. */
#define FOUND(operation) (AREAS * AREA_BYTES + (operation) % SLOTS * sizeof(uint64_t))
#define COUNTER (AREAS * AREA_BYTES + SLOTS * sizeof(uint64_t))

struct operation {
	enum ibv_wr_opcode opcode;
	uint32_t number; /* of its message, write or atomic */
};

struct flow {
	struct flow_plan plan;
	struct endpoint *ep;
	struct ibv_comp_channel *channel;
	uint64_t random;
	uint32_t posted, completed, verified;
	uint32_t messages, writes, atomics;
	uint32_t received;
	bool said_farewell, heard_farewell, armed;
	enum ibv_wc_status status;
	struct operation operations[SLOTS];
};

struct payload {
	size_t offset;
	uint32_t length, room;
	uint32_t seed;
};

/* Both ends work out the same for a number. */
static struct payload payload_of(const struct flow *flow, enum area area, uint32_t number)
{
	uint32_t slot = number % SLOTS, medium = MIN(slot - 1, MEDIUM_SLOTS);
	uint32_t room = !slot ? LARGE : slot <= MEDIUM_SLOTS ? MEDIUM : SMALL;
	uint32_t seed = (flow->plan.seed << 20) + 2 * number + (area >= SOURCE);
	uint32_t skew = seed / 2 % 7;
	size_t offset = slot ? LARGE + medium * MEDIUM + (slot - 1 - medium) * SMALL : 0;

	return (struct payload){ area * AREA_BYTES + offset + skew,
				 1 + random_below(&(uint64_t){ seed }, room - skew), room - skew,
				 seed };
}

static void post_receive(struct flow *flow, uint32_t number)
{
	struct payload payload = payload_of(flow, INBOX, number);

	post_recv(flow->ep, .id = RECEIVE_ID | number, .offset = payload.offset,
		  .length = payload.room);
}

struct flow *flow_open(struct flow_plan plan)
{
	struct flow *flow = OWN(calloc(1, sizeof(*flow)));
	struct ibv_cq *cq;

	*flow = (struct flow){ .plan = plan, .random = (uint64_t)plan.seed << 32 };
	flow->channel = plan.events ? OWN(ibv_create_comp_channel(context())) : NULL;
	cq = OWN(ibv_create_cq(context(), 2 * SLOTS, NULL, flow->channel, 0));
	flow->ep = make_endpoint(.send_cq = cq, .recv_cq = cq, .depth = SLOTS,
				 .srq = plan.srq ? make_srq(SLOTS) : NULL, .max_inline = MAX_INLINE,
				 .size = COUNTER + sizeof(uint64_t), .min_rnr_timer = 12,
				 .timeout = plan.impatient ? 8 : 18);
	for (uint32_t number = 0; number < SLOTS; number++)
		post_receive(flow, number);
	return flow;
}

void flow_close(struct flow *flow)
{
	struct endpoint *ep = flow->ep;
	void *objects[] = { ep->qp,	 ep->options.srq, ep->mr, ep->buffer,
			    ep->send_cq, flow->channel,	  ep,	  flow };

	for (size_t i = 0; i < ARRAY_SIZE(objects); i++)
		if (objects[i])
			DESTROY(objects[i]);
}

struct endpoint *flow_endpoint(const struct flow *flow)
{
	return flow->ep;
}

static void post(struct flow *flow, struct work *work, uint32_t number, bool signaled)
{
	flow->operations[flow->posted % SLOTS] = (struct operation){ work->opcode, number };
	work->id = flow->posted++;
	work->flags = (work->flags & IBV_SEND_INLINE) | (signaled ? IBV_SEND_SIGNALED : 0);
	assert_ok(work_send(flow->ep, work));
}

static void post_payload(struct flow *flow, enum ibv_wr_opcode opcode, enum area area,
			 uint32_t number, bool signaled)
{
	struct payload payload = payload_of(flow, area, number);
	bool is_inline = payload.length <= MAX_INLINE && random_below(&flow->random, 2);
	struct work *work = WORK(flow->ep, .opcode = opcode, .offset = payload.offset,
				 .length = payload.length, .imm = flow->messages,
				 .remote_offset = payload_of(flow, TARGET, number).offset);

	if (opcode != IBV_WR_RDMA_READ) {
		fill(flow->ep->buffer + payload.offset, payload.length, payload.seed);
		work->flags = is_inline ? IBV_SEND_INLINE : 0;
	}
	post(flow, work, number, signaled);
}

/* One operation, or a write and its read. */
static void post_any(struct flow *flow, bool signaled)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,	      IBV_WR_SEND,	 IBV_WR_SEND_WITH_IMM,
		IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
	};
	uint32_t choice = random_below(&flow->random, 64);
	enum ibv_wr_opcode opcode = opcodes[choice % ARRAY_SIZE(opcodes)];

	/* Few, since only 16 can be in flight. */
	if (choice >= 62) {
		uint32_t number = flow->atomics++;
		struct work *add = WORK(flow->ep, FETCH_ADD, .compare_add = 1);
		struct work *swap =
			WORK(flow->ep, CMP_SWAP, .compare_add = number, .swap = number + 1);
		struct work *work = choice % 2 ? add : swap;

		work->offset = FOUND(flow->posted);
		work->remote_offset = COUNTER;
		post(flow, work, number, signaled);
	} else if (opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM) {
		post_payload(flow, opcode, OUTBOX, flow->messages, signaled);
		flow->messages++;
	} else {
		post_payload(flow, opcode, SOURCE, flow->writes, false);
		flow->messages += opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
		post_payload(flow, IBV_WR_RDMA_READ, READ_BACK, flow->writes++, signaled);
	}
}

static bool has_room(const struct flow *flow, uint32_t more)
{
	return flow->posted + more - flow->completed < flow->plan.window;
}

static void post_more(struct flow *flow)
{
	while (!flow->status && !flow->said_farewell && has_room(flow, 0)) {
		flow->said_farewell = flow->posted >= flow->plan.operations;
		if (flow->said_farewell)
			post(flow,
			     WORK(flow->ep, .opcode = IBV_WR_SEND_WITH_IMM, .imm = FAREWELL,
				  .num_sge = 0),
			     0, true);
		else
			post_any(flow, !has_room(flow, 2) || !random_below(&flow->random, 4));
	}
}

static void check_payload(const struct flow *flow, enum area area, uint32_t number)
{
	struct payload payload = payload_of(flow, area, number);

	assert_pattern(flow->ep->buffer + payload.offset, payload.length, payload.seed);
}

static void take_message(struct flow *flow, const struct ibv_wc *wc)
{
	uint32_t number = flow->received++;
	bool has_imm = wc->wc_flags & IBV_WC_WITH_IMM;

	assert_false(flow->heard_farewell);
	assert_int_equal(wc->wr_id, RECEIVE_ID | number);
	flow->heard_farewell = has_imm && wc->imm_data == FAREWELL;
	if (flow->heard_farewell)
		return;
	if (has_imm)
		assert_int_equal(wc->imm_data, number);
	if (wc->opcode == IBV_WC_RECV) {
		assert_int_equal(wc->byte_len, payload_of(flow, INBOX, number).length);
		check_payload(flow, INBOX, number);
	}
	post_receive(flow, number + SLOTS);
}

/* A completion also stands for the unsignaled requests before it, which succeeded. */
static void take_completion(struct flow *flow, const struct ibv_wc *wc)
{
	assert_in_range(wc->wr_id, flow->completed, flow->posted - 1);
	for (; flow->completed < wc->wr_id + !wc->status; flow->completed++, flow->verified++) {
		const struct operation *operation = &flow->operations[flow->completed % SLOTS];

		if (operation->opcode == IBV_WR_RDMA_READ)
			check_payload(flow, READ_BACK, operation->number);
		else if (operation->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
			 operation->opcode == IBV_WR_ATOMIC_CMP_AND_SWP)
			assert_int_equal(*(uint64_t *)(flow->ep->buffer + FOUND(flow->completed)),
					 operation->number);
	}
	flow->completed = wc->wr_id + 1;
}

bool flow_step(struct flow *flow)
{
	struct ibv_wc wcs[64];
	int polled;

	post_more(flow);
	polled = ibv_poll_cq(flow->ep->send_cq, ARRAY_SIZE(wcs), wcs);
	assert_true(polled >= 0);
	for (const struct ibv_wc *wc = wcs; wc < wcs + polled; wc++) {
		if (flow->status)
			assert_int_equal(wc->status, IBV_WC_WR_FLUSH_ERR);
		else
			flow->status = wc->status;
		if (!(wc->wr_id & RECEIVE_ID))
			take_completion(flow, wc);
		else if (!wc->status)
			take_message(flow, wc);
	}
	return polled;
}

void flow_rest(struct flow *flow)
{
	struct ibv_cq *cq;
	void *unused;

	if (!flow->channel) {
		sched_yield();
		return;
	}
	if (flow->armed) {
		assert_ok(ibv_get_cq_event(flow->channel, &cq, &unused));
		ibv_ack_cq_events(cq, 1);
	} else {
		assert_ok(ibv_req_notify_cq(flow->ep->send_cq, 0));
	}
	flow->armed = !flow->armed;
}

bool flow_is_over(const struct flow *flow)
{
	return flow->completed == flow->posted &&
	       (flow->status || (flow->said_farewell && flow->heard_farewell));
}

enum ibv_wc_status flow_status(const struct flow *flow)
{
	return flow->status;
}

uint32_t flow_verified(const struct flow *flow)
{
	return flow->verified;
}
