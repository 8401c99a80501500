// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/transport/responder.h"

#include <inttypes.h>

#include "device/counters.h"
#include "device/guard/guard.h"
#include "device/transport/complete.h"
#include "device/transport/direct.h"
#include "device/transport/group.h"
#include "device/transport/opcodes.h"
#include "device/transport/payload.h"
#include "device/transport/replies.h"
#include "device/transport/xrc.h"
#include "device/uverbs/context.h"
#include "device/uverbs/numbers.h"

bool payload_under_valgrind;

/* A packet on its way through the responder. */
struct arrival {
	struct peer *peer;
	const struct packet *packet;
	struct qp *qp;
	struct opcode_info info;
	bool may_defer;
};

void responder_fail(struct qp *qp, enum nak nak)
{
	raise_async_event(&qp->object,
			  nak == NAK_ACCESS ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
	qp_fail(qp);
}

/* Unreliable transports tell the requester nothing. */
static COLD void send_nak(struct peer *peer, const struct packet *packet, enum nak nak,
			  uint32_t rnr_timer)
{
	if (qp_type_is_reliable(packet->qp_type))
		reply_with(peer,
			   (struct reply){ .kind = REPLY_NAK, .nak = nak, .length = rnr_timer });
}

static COLD void drop(struct peer *peer, const struct packet *packet)
{
	count(COUNT_DROPPED_PACKETS, 1);
	send_nak(peer, packet, NAK_DROPPED, 0);
}

/* The request is at fault. That ends a reliable QP; another loses just this message. */
static COLD void reject(const struct arrival *arrival, enum nak nak)
{
	if (qp_type_is_reliable(arrival->qp->type)) {
		send_nak(arrival->peer, arrival->packet, nak, 0);
		responder_fail(arrival->qp, nak);
	} else {
		arrival->qp->responder.offset = 0;
		drop(arrival->peer, arrival->packet);
	}
}

/* The receive request cannot take the message. Its completion says so, in place of an event. */
static COLD void fail_receive(const struct arrival *arrival, enum nak nak,
			      enum ibv_wc_status status)
{
	send_nak(arrival->peer, arrival->packet, nak, 0);
	complete_receive_error(arrival->qp, status);
	qp_fail(arrival->qp);
}

ALWAYS_INLINE bool responder_take_receive(struct qp *qp)
{
	struct receive *receive = &qp->responder.receive;
	struct srq *srq = qp->srq;
	struct uhca_ring *ring = srq ? srq->ring : qp->responder.ring;
	uint32_t consumer = atomic_load_explicit(&ring->consumer, memory_order_relaxed);
	uint32_t posted = atomic_load_explicit(&ring->producer, memory_order_acquire) - consumer;
	const struct uhca_recv_wqe *wqe = uhca_ring_entry(ring, consumer);

	if (unlikely(!posted))
		return false;
	/* A copy, since an SRQ's ring goes round while one QP's long message is under way. */
	receive->token = wqe->token;
	receive->num_sge = MIN(wqe->num_sge, UHCA_MAX_SGE);
	if (likely(receive->num_sge == 1))
		receive->sge[0] = wqe->sge[0];
	else
		for (uint32_t i = 0; i < receive->num_sge; i++)
			receive->sge[i] = wqe->sge[i];
	qp->responder.holds_receive = true;
	atomic_store_explicit(&ring->consumer, consumer + 1, memory_order_relaxed);

	if (srq && unlikely(posted - 1 < srq->limit)) {
		srq->limit = 0;
		raise_async_event(&srq->object, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
	return true;
}

/* An unreliable QP keeps the request of a message that broke off, for the next one. */
static ALWAYS_INLINE bool has_receive(struct qp *qp)
{
	return qp->responder.holds_receive ||
	       (likely(!qp->recv_cq->overrun) && responder_take_receive(qp));
}

static COLD bool not_ready(const struct arrival *arrival)
{
	struct qp *qp = arrival->qp;

	if (arrival->may_defer)
		return false;
	if (qp_type_is_reliable(qp->type) && !qp->recv_cq->overrun) {
		send_nak(arrival->peer, arrival->packet, NAK_NOT_READY, qp->attr.min_rnr_timer);
	} else {
		uhca_explain("QP 0x%x: dropped a message, having no receive posted", qp->qpn);
		drop(arrival->peer, arrival->packet);
	}
	return true;
}

static ALWAYS_INLINE bool receive_can_hold(const struct qp *qp, uint64_t length)
{
	const struct receive *receive = &qp->responder.receive;
	uint64_t capacity = 0;

	for (uint32_t i = 0; i < receive->num_sge; i++)
		capacity += receive->sge[i].length;
	if (likely(length <= capacity))
		return true;
	return uhca_refuse(false, "QP 0x%x: receive of %" PRIu64 " bytes got %" PRIu64, qp->qpn,
			   capacity, length);
}

static ALWAYS_INLINE bool fill_receive(const struct arrival *arrival, uint32_t offset)
{
	struct qp *qp = arrival->qp;
	const struct receive *receive = &qp->responder.receive;

	return payload_scatter(arrival->peer->link, qp->srq ? qp->srq->pd : qp->pd, qp->qpn,
			       receive->sge, receive->num_sge, offset, arrival->packet->length);
}

static ALWAYS_INLINE void complete_message(const struct arrival *arrival, uint32_t length)
{
	const struct packet *packet = arrival->packet;
	struct uhca_cqe *cqe = complete_receive_begin(arrival->qp, IBV_WC_SUCCESS);
	uint8_t traits = arrival->info.traits;

	if (unlikely(!cqe))
		return;
	cqe->byte_len = length;
	cqe->src_qp = packet->src_qpn;
	cqe->slid = route_lid(arrival->peer->link->route);
	cqe->sl = packet->sl;
	if (traits & (OP_IMMEDIATE | OP_INVALIDATE)) {
		cqe->imm = packet->imm;
		cqe->flags = traits & OP_IMMEDIATE ? IBV_WC_WITH_IMM : IBV_WC_WITH_INV;
		if (traits & OP_WRITE)
			cqe->opcode = IBV_WC_RECV_RDMA_WITH_IMM;
	}
	if (packet->flags & PACKET_GRH && packet->qp_type == IBV_QPT_UD)
		cqe->flags |= IBV_WC_GRH;
	cq_commit(arrival->qp->recv_cq, cqe, packet->flags & PACKET_SOLICITED);
}

/* Moves on past a packet that stands for `length` bytes. Returns the bytes of its message so far.
 */
static ALWAYS_INLINE uint32_t accept_packet(const struct arrival *arrival, uint32_t length)
{
	struct responder *responder = &arrival->qp->responder;
	uint32_t so_far = responder->offset + length;
	bool last = length == arrival->packet->remaining;

	responder->psn = (arrival->packet->psn + 1) & PSN_MASK;
	responder->history += responder->history < PSN_MASK / 2;
	responder->offset = last ? 0 : so_far;
	responder->opcode = arrival->packet->opcode;
	count(COUNT_RX_MESSAGES, last);
	count(COUNT_RX_BYTES, length);
	return so_far;
}

/* The ack comes first, since the application may exit as soon as it sees the completion. */
static ALWAYS_INLINE void accept_payload(const struct arrival *arrival, bool completes)
{
	uint32_t length = accept_packet(arrival, arrival->packet->length);

	if (likely(qp_type_is_reliable(arrival->qp->type)))
		reply_ack(arrival->peer);
	if (completes)
		complete_message(arrival, length);
}

static ALWAYS_INLINE bool serve_send(const struct arrival *arrival)
{
	const struct packet *packet = arrival->packet;
	bool last = packet->length == packet->remaining;
	struct qp *qp = arrival->qp;

	if (unlikely(!has_receive(qp)))
		return not_ready(arrival);
	if (unlikely(!receive_can_hold(qp, (uint64_t)qp->responder.offset + packet->remaining)))
		fail_receive(arrival, NAK_INVALID_REQUEST, IBV_WC_LOC_LEN_ERR);
	else if (unlikely(!fill_receive(arrival, qp->responder.offset)))
		fail_receive(arrival, NAK_OPERATION, IBV_WC_LOC_PROT_ERR);
	else if (unlikely(arrival->info.traits & OP_INVALIDATE) && last &&
		 !window_invalidate(qp->pd, qp->qpn, packet->imm))
		fail_receive(arrival, NAK_ACCESS, IBV_WC_LOC_ACCESS_ERR);
	else
		accept_payload(arrival, last);
	return true;
}

static NOINLINE bool serve_datagram(const struct arrival *arrival)
{
	const struct packet *packet = arrival->packet;
	uint32_t offset = packet->flags & PACKET_GRH ? 0 : sizeof(struct ibv_grh);
	struct qp *qp = arrival->qp;

	if (unlikely(packet->qkey != qp->attr.qkey || !(arrival->info.traits & OP_SEND))) {
		uhca_explain("QP 0x%x: dropped a datagram with Q_Key 0x%x; its own is 0x%x",
			     qp->qpn, packet->qkey, qp->attr.qkey);
		drop(arrival->peer, packet);
	} else if (unlikely(packet->flags & PACKET_EXTENDED) && !qp_is_in_group(qp, packet->addr)) {
		drop(arrival->peer, packet);
	} else if (unlikely(!has_receive(qp))) {
		return not_ready(arrival);
	} else if (unlikely(!receive_can_hold(qp, offset + packet->length))) {
		fail_receive(arrival, NAK_INVALID_REQUEST, IBV_WC_LOC_LEN_ERR);
	} else if (unlikely(!fill_receive(arrival, offset))) {
		fail_receive(arrival, NAK_OPERATION, IBV_WC_LOC_PROT_ERR);
	} else {
		count(COUNT_RX_MESSAGES, 1);
		count(COUNT_RX_BYTES, offset + packet->length - sizeof(struct ibv_grh));
		complete_message(arrival, offset + packet->length);
	}
	return true;
}

/* Returns why the QP does not serve this one-sided request, or NULL. */
static inline const char *objection_to(const struct arrival *arrival)
{
	const struct packet *packet = arrival->packet;
	uint8_t traits = arrival->info.traits;

	if (unlikely(arrival->info.access & ~arrival->qp->attr.qp_access_flags))
		return "its qp_access_flags do not allow it";
	if (traits & OP_RESPONSE && unlikely(!arrival->qp->attr.max_dest_rd_atomic))
		return "its max_dest_rd_atomic is 0";
	if (traits & OP_WORD && unlikely(packet->addr % sizeof(uint64_t)))
		return "the address is not a multiple of 8";
	return NULL;
}

/* Checks the rest of the message's range. False if it rejected the request. */
static inline bool find_target(const struct arrival *arrival, void **target)
{
	const struct packet *packet = arrival->packet;
	struct qp *qp = arrival->qp;
	struct key_use use = { qp->pd, qp->qpn, arrival->info.access };
	const char *objection = objection_to(arrival);
	struct region *region;

	if (unlikely(objection)) {
		uhca_explain("QP 0x%x: refused a peer's access at 0x%" PRIx64 ": %s", qp->qpn,
			     packet->addr, objection);
		reject(arrival, NAK_INVALID_REQUEST);
		return false;
	}
	*target = NULL;
	if (unlikely(!packet->remaining))
		return true;
	region = key_resolve(use, packet->rkey, packet->addr, packet->remaining);
	if (unlikely(!region)) {
		reject(arrival, NAK_ACCESS);
		return false;
	}
	if (unlikely(packet->flags & PACKET_WANTS_GRANT))
		direct_grant(arrival->peer, qp, region);
	*target = region_address(region, packet->addr);
	return true;
}

static bool serve_write(const struct arrival *arrival)
{
	const struct packet *packet = arrival->packet;
	bool completes = arrival->info.traits & OP_IMMEDIATE && packet->length == packet->remaining;
	struct iovec target = { .iov_len = packet->length };

	if (!find_target(arrival, &target.iov_base))
		return true;
	if (completes && unlikely(!has_receive(arrival->qp)))
		return not_ready(arrival);
	if (likely(payload_deliver(arrival->peer->link, arrival->qp->qpn, &target,
				   !!packet->length)))
		accept_payload(arrival, completes);
	else
		reject(arrival, NAK_ACCESS);
	return true;
}

static void serve_read(const struct arrival *arrival, bool repeated)
{
	const struct packet *packet = arrival->packet;
	void *source;

	if (!find_target(arrival, &source))
		return;
	if (!repeated)
		accept_packet(arrival, packet->imm);
	reply_with(arrival->peer, (struct reply){ .kind = packet->imm ? REPLY_READ : REPLY_VALUE,
						  .length = packet->imm,
						  .value = packet->addr,
						  .rkey = packet->rkey,
						  .qpn = arrival->qp->qpn,
						  .pd = arrival->qp->pd });
}

struct atomic_job {
	uint64_t operands[2]; /* what to compare or add, and what to swap in */
	uint64_t *target;
	uint64_t found;
	bool add;
};

/* This stands for DMA. The program orders it by way of its peer, which no race detector sees. */
__attribute__((no_sanitize("thread"))) static void execute_atomic(void *argument)
{
	struct atomic_job *job = argument;

	job->found = job->operands[0];
	if (job->add)
		job->found = __atomic_fetch_add(job->target, job->operands[0], __ATOMIC_SEQ_CST);
	else
		__atomic_compare_exchange_n(job->target, &job->found, job->operands[1], false,
					    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static void reply_value(struct peer *peer, uint64_t value)
{
	reply_with(peer,
		   (struct reply){ .kind = REPLY_VALUE, .length = sizeof(value), .value = value });
}

static void serve_atomic(const struct arrival *arrival)
{
	struct atomic_job job = { .add = arrival->packet->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD };
	struct iovec operands = { job.operands, sizeof(job.operands) };
	struct responder *responder = &arrival->qp->responder;
	uint32_t slot = responder->atomics % UHCA_MAX_RD_ATOMIC;
	void *target;

	if (!find_target(arrival, &target))
		return;
	job.target = target;
	link_call(read, arrival->peer->link, &operands, 1);
	if ((uintptr_t)target % sizeof(uint64_t) || !guard_call(execute_atomic, &job)) {
		uhca_explain(
			"QP 0x%x: the target of an atomic, at %p, is misaligned or not writable",
			arrival->qp->qpn, target);
		reject(arrival, NAK_ACCESS);
		return;
	}
	responder->atomic[slot].psn = arrival->packet->psn;
	responder->atomic[slot].value = job.found;
	responder->atomics++;
	accept_packet(arrival, sizeof(uint64_t));
	reply_value(arrival->peer, job.found);
}

/* A link broke before our answer got through. Nothing is executed twice but a read. */
static void serve_repeat(const struct arrival *arrival)
{
	const struct responder *responder = &arrival->qp->responder;

	if (arrival->info.traits & OP_READ) {
		serve_read(arrival, true);
		return;
	}
	if (!(arrival->info.traits & OP_ATOMIC)) {
		reply_ack(arrival->peer);
		return;
	}
	for (uint32_t age = 1; age <= MIN(responder->atomics, UHCA_MAX_RD_ATOMIC); age++) {
		uint32_t slot = (responder->atomics - age) % UHCA_MAX_RD_ATOMIC;

		if (responder->atomic[slot].psn == arrival->packet->psn) {
			reply_value(arrival->peer, responder->atomic[slot].value);
			return;
		}
	}
	drop(arrival->peer, arrival->packet);
}

/* False if the packet was dealt with here. */
static COLD bool resynchronize(const struct arrival *arrival)
{
	struct responder *responder = &arrival->qp->responder;
	const struct packet *packet = arrival->packet;

	if (arrival->qp->type == IBV_QPT_UC && packet->flags & PACKET_FIRST) {
		responder->offset = 0;
		return true;
	}
	if (arrival->qp->type == IBV_QPT_UC)
		reject(arrival, NAK_DROPPED);
	else if (packet->psn == responder->psn)
		reject(arrival, NAK_INVALID_REQUEST);
	else if (((responder->psn - packet->psn) & PSN_MASK) <= responder->history)
		serve_repeat(arrival);
	else
		drop(arrival->peer, packet);
	return false;
}

static ALWAYS_INLINE bool is_in_sequence(const struct responder *responder,
					 const struct packet *packet)
{
	if (packet->psn != responder->psn)
		return false;
	if (packet->flags & PACKET_FIRST)
		return !responder->offset;
	return responder->offset && packet->opcode == responder->opcode;
}

/* Whether a requester of ours could have made this packet. */
static ALWAYS_INLINE bool is_well_formed(const struct arrival *arrival)
{
	const struct packet *packet = arrival->packet;
	uint8_t traits = arrival->info.traits;

	if (likely(traits & OP_SEND))
		return packet->length <= packet->remaining;
	if (!(traits & OP_ONE_SIDED) || !(packet->flags & PACKET_EXTENDED) ||
	    (traits & OP_WORD && packet->remaining != sizeof(uint64_t)))
		return false;
	if (traits & OP_WRITE)
		return packet->length <= packet->remaining;
	if (!qp_type_is_reliable(packet->qp_type))
		return false;
	if (traits & OP_ATOMIC)
		return packet->length == 2 * sizeof(uint64_t);
	return packet->imm <= MIN(packet->remaining, arrival->peer->link->max_payload);
}

static inline bool is_listening(const struct qp *qp, const struct packet *packet)
{
	return qp && qp->type == packet->qp_type && qp->attr.qp_state >= IBV_QPS_RTR &&
	       qp->attr.qp_state < IBV_QPS_ERR;
}

static inline bool is_connected_to(const struct qp *qp, const struct link *link,
				   const struct packet *packet)
{
	return packet->src_qpn == qp->attr.dest_qp_num &&
	       route_lid(link->route) == qp->attr.dest.dlid;
}

bool responder_hears(const struct qp *qp, const struct peer *peer, const struct packet *packet)
{
	return is_listening(qp, packet) &&
	       (qp->type == IBV_QPT_UD || is_connected_to(qp, peer->link, packet));
}

NOINLINE bool responder_serve_at(struct qp *qp, struct peer *peer, const struct packet *packet,
				 bool may_defer)
{
	const struct arrival *arrival =
		&(struct arrival){ peer, packet, qp, opcode_info(packet->opcode), may_defer };

	if (unlikely(!responder_hears(qp, peer, packet))) {
		uhca_explain(
			"dropped a packet from QP 0x%x: QP 0x%x is gone, not ready to receive, or not its peer",
			packet->src_qpn, packet->dest_qpn);
		drop(peer, packet);
		return true;
	}
	if (qp->type == IBV_QPT_UD)
		return serve_datagram(arrival);
	if (unlikely(!is_well_formed(arrival))) {
		reject(arrival, NAK_INVALID_REQUEST);
		return true;
	}
	if (unlikely(!is_in_sequence(&qp->responder, packet)) && !resynchronize(arrival))
		return true;
	if (unlikely(qp->attr.qp_state == IBV_QPS_RTR && !qp->responder.announced)) {
		qp->responder.announced = true;
		raise_async_event(&qp->object, IBV_EVENT_COMM_EST);
	}

	if (likely(arrival->info.traits & OP_SEND))
		return serve_send(arrival);
	if (arrival->info.traits & OP_WRITE)
		return serve_write(arrival);
	if (arrival->info.traits & OP_READ)
		serve_read(arrival, false);
	else
		serve_atomic(arrival);
	return true;
}

/*
 * A shortcut for what sets the message rate: a whole send, next in sequence on an established RC
 * QP, into the first SGE of a receive. It changes nothing but that buffer unless it succeeds, and
 * leaves all errors and events to responder_serve_at().
 */
static ALWAYS_INLINE bool serve_whole_send(struct peer *peer, const struct packet *packet)
{
	struct qp *qp = qp_by_number(packet->dest_qpn);
	struct link *link = peer->link;
	const struct uhca_recv_wqe *wqe;
	struct uhca_ring *ring;
	struct iovec target;
	uint32_t consumer;
	struct srq *srq;

	if (unlikely(!qp || link->ops != &shm_link_ops || qp->type != IBV_QPT_RC ||
		     packet->qp_type != IBV_QPT_RC || qp->attr.qp_state != IBV_QPS_RTS ||
		     !is_connected_to(qp, link, packet) || !(packet->flags & PACKET_FIRST) ||
		     !is_in_sequence(&qp->responder, packet) ||
		     packet->length != packet->remaining || qp->recv_cq->overrun ||
		     payload_under_valgrind))
		return false;
	srq = qp->srq;
	ring = srq ? srq->ring : qp->responder.ring;
	consumer = atomic_load_explicit(&ring->consumer, memory_order_relaxed);
	if (unlikely(atomic_load_explicit(&ring->producer, memory_order_acquire) - consumer <=
		     (srq ? srq->limit : 0)))
		return false;
	wqe = uhca_ring_entry(ring, consumer);
	if (unlikely(!wqe->num_sge || wqe->sge->length < packet->length))
		return false;
	target.iov_len = packet->length;
	target.iov_base = key_peek((struct key_use){ srq ? srq->pd : qp->pd, qp->qpn,
						     ACCESS_LOCAL | IBV_ACCESS_LOCAL_WRITE },
				   wqe->sge->lkey, wqe->sge->addr, packet->length);
	if (unlikely(!target.iov_base || !shm_read(link, &target, 1)))
		return false;

	qp->responder.receive.token = wqe->token;
	atomic_store_explicit(&ring->consumer, consumer + 1, memory_order_relaxed);
	qp->responder.psn = (packet->psn + 1) & PSN_MASK;
	qp->responder.history += qp->responder.history < PSN_MASK / 2;
	count(COUNT_RX_MESSAGES, 1);
	count(COUNT_RX_BYTES, packet->length);
	reply_ack(peer);
	complete_message(&(struct arrival){ peer, packet, qp,
					    .info.traits = packet->opcode == IBV_WR_SEND
								   ? OP_SEND
								   : OP_SEND | OP_IMMEDIATE },
			 packet->length);
	return true;
}

ALWAYS_INLINE bool responder_serve(struct peer *peer, const struct packet *packet, bool may_defer)
{
	if (likely(packet->opcode == IBV_WR_SEND || packet->opcode == IBV_WR_SEND_WITH_IMM) &&
	    serve_whole_send(peer, packet))
		return true;
	if (unlikely(packet->qp_type == IBV_QPT_XRC_SEND))
		return xrc_serve(peer, packet, may_defer);
	return responder_serve_at(qp_by_number(packet->dest_qpn), peer, packet, may_defer);
}
